"""Seeded random DRA devices, and gangs that claim them.

To be cheap, the cases share one namespace and most of their classes. Each has nodes and pools of its own.
"""

import copy
import random
import uuid
from collections import defaultdict

from abreast.sandbox.manifests import node
from tests import builders
from tests.builders import GATE, on_label
from tests.device_rules import FOR_CLASSES, FOR_REQUESTS, UNGUARDED, Rules, choices_of, consumption
from tests.devices import DRIVER, cel, choice, claim_template, device, device_class, resource_claim, resource_slice

NAMESPACE = "test"
EXTENDED = "example.com/gpu"
FEATURES = (
    *("selectors", "All", "firstAvailable", "matchAttribute", "distinctAttribute", "shared claims", "reach"),
    *("counters", "capacity", "taints", "admin access", "generations", "extended resource"),
)
_OF_DRIVER, _GPU, _ANY, _MIG, _LINK = FOR_CLASSES
# The API server refuses every patch of a claim whose parameters were sent with a space in them, as our client would.
_SETTINGS = [{"opaque": {"driver": DRIVER, "parameters": {}}}]


def shared_objects():
    labels = {"resource.kubernetes.io/admin-access": "true"}
    yield {"kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}
    yield {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": NAMESPACE}}
    yield device_class("gpu", _OF_DRIVER, _GPU, extendedResourceName=EXTENDED)
    yield device_class("any", _OF_DRIVER, _ANY, config=_SETTINGS)
    yield device_class("mig", _OF_DRIVER, _MIG)
    yield device_class("link", _OF_DRIVER, _LINK)


class Case:
    def __init__(self, seed, gangs=1):
        self.name, self._random = f"case-{seed}", random.Random(seed)
        self.features = set(self._random.sample(FEATURES, self._pick(1, 2, 2, 3, 4)))
        self.size = self._pick(1, 1, 1, 1, 2, 2, 3)
        self.leaves_a_member = self._chance(0.7)  # whose own claims kube-scheduler is to allocate
        self.objects, self.groups = [], []  # a claim that is in use has its status
        self._numbers, self._slices, self._wanted = iter(range(1000)), [], []
        self._classes = ["gpu", "gpu", "any"] + ["mig", "mig", "any"] * self._has("counters")

        self.nodes = [self._node() for _ in range(self.size * gangs + self._pick(0, 1, 1) - (self.size > 1))]
        if self._has("reach"):
            self._links()
        self._residents()
        for number in range(gangs):
            self._gang(f"{self.name}-g{number}")
        self._pad()

    @property
    def choices(self):
        return [each for request in self._wanted for each in choices_of(request).values()]

    def _pick(self, *options):
        return self._random.choice(options)

    def _chance(self, share):
        return self._random.random() < share

    def _has(self, feature, share=1):
        return feature in self.features and self._chance(share)

    def _fresh(self, kind):
        return f"{self.name}-{kind}{next(self._numbers)}"

    def _add(self, body):
        body["metadata"]["namespace"] = NAMESPACE
        self.objects.append(body)

    def _node(self):
        name, has_plugin = self._fresh("n"), self._has("extended resource", 0.3)
        resources = {EXTENDED: str(self._pick(1, 2, 3))} if has_plugin else {}
        self.objects.append(node(name, resources, {"case": self.name, "rack": self._pick("a", "b")}))
        for _ in range(0 if has_plugin else self._pick(1, 1, 1, 2)):
            if self._has("counters", 0.8):
                self._pool(name, **self._partitioned())
            else:
                self._pool(name, [self._device(index, "gpu") for index in range(self._pick(1, 2, 3, 4, 4, 5))])
        return name

    def _device(self, index, kind, domain=""):
        attributes = {"type": kind, "index": index, "model": self._pick("A100", "H100"), "fast": self._chance(0.5)}
        attributes |= {"firmware": {"version": self._pick("1.2.3", "1.10.0", "2.0.0-rc.1")}}
        attributes |= {"numa": self._pick(0, 1)} if self._chance(0.85) else {}
        memory, fields = {"value": self._pick("4Gi", "8Gi", "16Gi")}, {}
        if self._has("capacity", 0.7):
            fields["allowMultipleAllocations"] = True
            memory |= self._pick(
                {},
                {"requestPolicy": {"default": "2Gi", "validValues": ["2Gi", "4Gi"]}},
                {"requestPolicy": {"default": "1Gi", "validRange": {"min": "1Gi", "step": "1Gi", "max": "3Gi"}}},
                {"requestPolicy": {"default": "2Gi", "validRange": {"min": "2Gi", "step": "2Gi"}}},
            )
        if self._has("taints", 0.3):
            fields["taints"] = [self._taint()]
        named = {domain + name: value for name, value in attributes.items()}
        return device(f"{kind}-{index}", named, {f"{domain}memory": memory}, **fields)

    def _partitioned(self):
        """As MIG has it: a whole GPU, and parts of it that overlap."""
        devices, sets = [], []
        for parent in ("first", "second")[: self._pick(1, 1, 2)]:
            sets.append({"name": parent, "counters": {"left": _n(1), "right": _n(1), "cores": _n(4)}})
            for halves in (("left", "right"), *(self._pick(("left",), ("right",), ()) for _ in range(3))):
                made = self._device(len(devices), "gpu" if len(halves) == 2 else "mig")
                cores = 4 if len(halves) == 2 else self._pick(1, 1, 2, 3)
                counters = dict.fromkeys(halves, _n(1)) | {"cores": _n(cores)}
                devices.append(made | {"consumesCounters": [{"counterSet": parent, "counters": counters}]})
        self._random.shuffle(devices)
        return {"devices": devices, "sharedCounters": sets}

    def _links(self):
        def where():
            term = on_label("case", "In", self.name)
            term["matchExpressions"] += on_label("rack", "In", *self._pick("a", "b", "ab"))["matchExpressions"]
            return {"nodeSelector": {"nodeSelectorTerms": [term]}}

        way, indexes = self._pick(*["rack"] * 4, *["each"] * 3, "all"), range(self._random.randint(1, 4))
        self._classes += [self.name if way == "all" else "link"] * 4
        devices = [self._device(index, "link", f"{DRIVER}/" * (way == "all")) for index in indexes]
        if way == "all":  # the other cases' nodes reach them too, so they have a driver and a class of their own
            driver = f"{self.name}.example.com"
            self.objects.append(device_class(self.name, f"device.driver == '{driver}'", _LINK))
            self._pool(None, devices, driver=driver, allNodes=True)
        elif way == "rack":
            self._pool(None, devices, **where())
        else:
            placed = [each | self._pick(where(), where(), {"nodeName": self._pick(*self.nodes)}) for each in devices]
            self._pool(None, placed, perDeviceNodeSelection=True)

    def _pool(self, node_name, devices, **spec):
        pool, cut = self._fresh("pool"), len(devices) // 2
        may_split = node_name and "sharedCounters" not in spec
        parts = [devices[:cut], devices[cut:]] if may_split and cut and self._chance(0.3) else [devices]
        of = len(parts) + bool(node_name and self._has("generations", 0.3))
        made = [resource_slice(node_name, each, pool=pool, name=self._fresh("s"), of=of, **spec) for each in parts]
        if node_name and self._has("generations", 0.6):
            stale = [self._device(index, "gpu") for index in range(2, 6)]
            made.append(resource_slice(node_name, stale, pool=pool, name=self._fresh("s")))
            made[-1]["spec"]["pool"]["generation"] = 0
        self._slices += made
        self.objects += made
        if self._has("taints", 0.4):
            narrower = self._pick(
                {},
                {"driver": self._pick(DRIVER, "other.example.com")},
                {"device": self._pick(*devices)["name"]},
                {"deviceClassName": self._pick("gpu", "mig")},
                {"selectors": cel(self._pick(*FOR_REQUESTS))},
            )
            rule = {"deviceSelector": {"pool": pool} | narrower, "taint": self._taint()}
            kind = {"apiVersion": "resource.k8s.io/v1alpha3", "kind": "DeviceTaintRule"}
            self.objects.append(kind | {"metadata": {"name": pool}, "spec": rule})

    def _taint(self):
        return {"key": self._pick("k1", "k2"), "value": self._pick("x", "y"), "effect": self._effect()}

    def _effect(self):
        return self._pick("NoSchedule", "NoExecute")

    def _pad(self):
        """Fills up each slice with devices that no class selects.

        kube-scheduler 1.34 looks up the nth device of a request at index n of its slice, and crashes if there is none.
        """
        numbers = [len(Rules(self.objects).devices) if "count" not in each else each["count"] for each in self.choices]
        for spec in (each["spec"] for each in self._slices):
            last = spec["devices"][-1]
            filler = {key: last[key] for key in ("capacity", "nodeName", "nodeSelector") if key in last}
            filler |= {"allowMultipleAllocations": True, "attributes": {f"{DRIVER}/type": {"string": "filler"}}}
            missing = max([2, *numbers]) - len(spec["devices"])
            spec["devices"] = spec["devices"] + [filler | {"name": self._fresh("filler")} for _ in range(missing)]

    def _residents(self):
        """Claims that have devices already. Some have a plain pod."""
        rules, uses = Rules(self.objects), defaultdict(list)
        for _ in range(self._pick(0, 0, 1, 1, 2, 3) if rules.devices else 0):
            taken, name = self._pick(*rules.devices.values()), self._fresh("used")
            result = dict(zip(("driver", "pool", "device"), taken["id"], strict=True)) | {"request": "r"}
            wanted = choice(1, of="link" if "link" in taken["name"] else "any")
            if taken.get("allowMultipleAllocations"):
                amounts = consumption(taken, {"capacity": {"requests": dict.fromkeys(taken["capacity"], "2Gi")}})
                result["consumedCapacity"] = {key: str(amount) for key, amount in amounts.items()}
                result["shareID"] = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
            if self._has("admin access", 0.3):
                result["adminAccess"] = wanted["adminAccess"] = True
            elif rules.excess(uses | {taken["id"]: [*uses.get(taken["id"], ()), result]}, [taken["id"]]):
                continue
            else:
                uses[taken["id"]].append(result)
            status = {"allocation": {"devices": {"results": [result]}}}
            self._add(resource_claim(name, {"name": "r", "exactly": wanted}) | {"status": status})
            if "nodeName" in taken["where"] and self._chance(0.3):
                claims = [{"name": "used", "resourceClaimName": name}]
                self._add(builders.pod(name, nodeName=taken["where"]["nodeName"], resourceClaims=claims))

    def _gang(self, name):
        self.groups.append(builders.pod_group(name, self.size))
        common = (
            [{"name": "common", "resourceClaimName": self._claim(resource_claim)}] if self._has("shared claims") else []
        )
        shapes = []
        for _ in range(self._pick(1, 1, 2) if self.size > 1 else 1):
            limits = {EXTENDED: self._pick(1, 1, 2)} if self._has("extended resource", 0.9) else {}
            number = self._pick(0, 0, 1) if common or limits else self._pick(1, 1, 1, 2)
            own = [{"name": f"c{n}", "resourceClaimTemplateName": self._claim(claim_template)} for n in range(number)]
            spec = {"schedulingGates": [{"name": GATE}], "nodeSelector": {"case": self.name}}
            shapes.append(builders.pod("", name, limits=limits, resourceClaims=own + common, **spec))
        for index in range(self.size):
            member = copy.deepcopy(self._pick(*shapes))
            member["metadata"]["name"] = f"{name}-{index}"
            self._add(member)

    def _claim(self, build):
        name, requests = self._fresh("c"), [self._request(f"r{n}") for n in range(self._pick(1, 1, 2))]
        constraints, names = [], [key for each in requests for key in (each["name"], *choices_of(each))]
        for kind in ("matchAttribute", "distinctAttribute"):
            if self._has(kind, 0.9):
                scope = {"requests": [self._pick(*names)]} if self._chance(0.3) else {}
                constraints.append({kind: f"{DRIVER}/{self._pick('numa', 'model', 'fast', 'firmware')}"} | scope)
        self._wanted += requests
        self._add(build(name, *requests, constraints=constraints, config=_SETTINGS * self._chance(0.2)))
        return name

    def _request(self, name):
        if self._has("firstAvailable", 0.8):
            choices = [self._choice() | {"name": f"s{n}"} for n in range(self._pick(2, 2, 3))]
            return {"name": name, "firstAvailable": choices}
        return {
            "name": name,
            "exactly": self._choice() | ({"adminAccess": True} if self._has("admin access", 0.6) else {}),
        }

    def _choice(self):
        count, fields = "All" if self._has("All", 0.5) else self._pick(1, 1, 1, 1, 2, 2, 3), {}
        selectors = [self._pick(*FOR_REQUESTS, UNGUARDED)] if self._has("selectors", 0.8) else []
        if self._has("capacity", 0.7):
            fields["capacity"] = {"requests": {"memory": self._pick("1Gi", "1536Mi", "3Gi", "6Gi")}}
        if self._has("taints", 0.6):
            fields["tolerations"] = [
                self._pick(
                    {"operator": "Exists"},
                    {"key": "k1", "operator": "Exists", "effect": self._effect()},
                    {"key": self._pick("k1", "k2"), "value": "x"},
                )
            ]
        return choice(count, *selectors, of=self._pick(*self._classes), **fields)


def _n(amount):
    return {"value": str(amount)}
