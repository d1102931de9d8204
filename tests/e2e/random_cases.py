"""Seeded random clusters and pods, over every hard constraint of the default scheduler.

Each case has nodes, namespaces, topology keys and storage classes of its own, so many share one control plane.
"""

import copy
import random

from abreast.sandbox.manifests import node
from tests import builders
from tests.builders import GATE, GPU, REQUIRED, on_label

ZONE = "topology.kubernetes.io/zone"
PRIORITIES = {"low": 1, "middle": 2, "high": 3}
FEATURES = ("resources", "node rules", "ports", "affinity", "anti-affinity", "spread", "volumes", "disks")


def shared_objects():
    """No pod preempts, so that a refusal is final."""
    for name, value in PRIORITIES.items():
        yield {"kind": "PriorityClass", "metadata": {"name": name}, "value": value, "preemptionPolicy": "Never"}
    yield {
        "kind": "RuntimeClass",
        "metadata": {"name": "heavy"},
        "handler": "x",
        "overhead": {"podFixed": {"cpu": "1"}},
    }


class Case:
    def __init__(self, seed):
        self.name, self._random = f"case-{seed}", random.Random(seed)
        self.features = set(self._random.sample(FEATURES, self._pick(1, 1, 2, 2, 3)))
        self.size = self._pick(1, 1, 1, 2, 3, 5)
        self.one_by_one = self._chance(0.5)
        self.objects = []  # to create, in order
        self.statuses, self.nominations, self.deletions = [], [], []  # for the pods that are there first
        self._zone, self._host, self._driver = f"{self.name}/zone", f"{self.name}/host", f"{self.name}.example.com"
        self._namespaces = [self.name, f"{self.name}-other"]
        self._claims, self._numbers = [], iter(range(1000))

        for name, team in zip(self._namespaces, "ab", strict=True):
            self.objects.append({"kind": "Namespace", "metadata": {"name": name, "labels": {"team": team}}})
            self._add({"kind": "ServiceAccount", "metadata": {"name": "default"}}, name)
        self.nodes = [self._node() for _ in range(self._random.randint(1, 2 + self.size // 2 + self._chance(0.3)))]
        if "volumes" in self.features:
            self._storage()
        for _ in range(self._random.randint(0, 2 + len(self.nodes))):
            self._resident()
        self._add(builders.pod_group(self.name, self.size))
        templates = [self._pod(member=True) for _ in range(self._pick(1, 1, 2))]
        for index in range(self.size):
            member = copy.deepcopy(self._pick(*templates))
            member["metadata"]["name"] = f"member-{index}"
            self._mount(member, self.name)
            self._add(member)

    def _pick(self, *options):
        return self._random.choice(options)

    def _chance(self, share):
        return self._random.random() < share

    def _has(self, feature, share=1):
        return feature in self.features and self._chance(share)

    def _fresh(self, kind):
        return f"{self.name}-{kind}{next(self._numbers)}"

    def _add(self, body, namespace=None):
        body["metadata"]["namespace"] = namespace or self.name
        self.objects.append(body)

    def _node(self):
        name, zone = self._fresh("n"), self._pick("a", "b", "c")
        labels = {"case": self.name, self._host: name, "size": self._pick("2", "8", "big")}
        labels |= {self._zone: zone, ZONE: zone} if self._chance(0.9) else {}
        tight = {"cpu": str(self._pick(2, 4, 8)), "pods": str(self._pick(2, 4, 9)), GPU: str(self._pick(0, 1, 4))}
        body = node(name, tight if self._has("resources") else {"pods": str(self._pick(3, 9, 9))}, labels)
        taints = []
        if self._has("node rules", 0.5) or self._has("spread", 0.15):
            effect = self._pick("NoSchedule", "NoExecute", "PreferNoSchedule")
            taints.append({"key": self._pick("k1", "k2"), "value": self._pick("x", ""), "effect": effect})
        body["spec"] = {"taints": taints, "unschedulable": self._has("node rules", 0.1)}
        if body["spec"]["unschedulable"]:  # as the node controller would
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        self.objects.append(body)
        return name

    def _resident(self):
        pod, where, namespace = (
            self._pod(member=False),
            self._pick(*self.nodes),
            self._pick(self.name, *self._namespaces),
        )
        if namespace == self.name:
            self._mount(pod, namespace)
        self._add(pod, namespace)
        key = (namespace, pod["metadata"]["name"])
        if self._chance(0.2):
            pod["spec"]["schedulingGates"] = [{"name": "example.com/wait"}]
            self.nominations.append((*key, {"nominatedNodeName": where}))
            return
        pod["spec"]["nodeName"] = where
        if self._chance(0.1):
            pod["spec"]["terminationGracePeriodSeconds"] = 3600
            self.deletions.append(key)
        elif self._chance(0.1):
            self.statuses.append((*key, {"phase": "Succeeded"}))
        elif self._has("resources", 0.3):
            has = {"requests": {"cpu": self._pick("500m", "3")}}
            state = {"name": "main", "image": "x", "imageID": "", "ready": True, "restartCount": 0, "resources": has}
            refused = [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}] * self._chance(0.4)
            self.statuses.append((*key, {"containerStatuses": [state], "conditions": refused}))

    def _pod(self, *, member):
        labels = {"app": self._pick("x", "y"), "version": self._pick("1", "2")}
        priority = "middle" if member else self._pick(*PRIORITIES)
        pod = builders.pod(self._fresh("p"), self.name if member else None, labels=labels, priorityClassName=priority)
        spec = pod["spec"]
        if self._has("resources"):
            self._resources(spec)
        if self._has("ports", 0.8):
            address = self._pick("", "", "0.0.0.0", "10.0.0.1", "10.0.0.2")
            builders.with_port(pod, self._pick(80, 80, 81), protocol=self._pick("TCP", "TCP", "UDP"), hostIP=address)
            if self._chance(0.3):
                helper = {"name": "port", "image": "x", "ports": spec["containers"][0].pop("ports")}
                spec.setdefault("initContainers", []).append(helper | {"restartPolicy": self._pick("Always", None)})
        if self._has("anti-affinity", 0.7 if member else 0.4):
            spec.setdefault("affinity", {})["podAntiAffinity"] = {REQUIRED: self._terms()}
        if self._has("disks", 0.8):
            spec["volumes"] = [{"name": "disk"} | self._disk()]
        if member:
            spec |= {"schedulingGates": [{"name": GATE}], "nodeSelector": {"case": self.name}}
            self._member_rules(spec)
        return pod

    def _resources(self, spec):
        def asks():
            gpus = {GPU: "1"} if self._chance(0.3) else {}
            return {"requests": {"cpu": self._pick("0", "500m", "1", "2")} | gpus, "limits": gpus}

        spec["containers"][0]["resources"] = asks()
        spec["initContainers"] = [
            {"name": f"init{n}", "image": "x", "resources": asks(), "restartPolicy": self._pick("Always", None)}
            for n in range(self._pick(0, 0, 1, 2))
        ]
        if self._chance(0.2):
            spec["runtimeClassName"] = "heavy"
        if not spec["initContainers"] and self._chance(0.3):
            spec["resources"] = {"requests": {"cpu": self._pick("2", "3")}}

    def _member_rules(self, spec):
        affinity = spec.setdefault("affinity", {})
        if self._has("node rules", 0.7) or self._has("spread", 0.3):
            terms = [self._node_term() for _ in range(self._pick(1, 1, 2))]
            affinity["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if self._has("node rules", 0.6):
            spec["tolerations"] = [
                self._pick(
                    {"operator": "Exists"},
                    {"key": "k1", "operator": "Exists", "effect": self._pick("", "NoSchedule")},
                    {"key": self._pick("k1", "k2"), "value": "x"},
                    {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
                )
            ]
        if self._has("affinity", 0.8):
            affinity["podAffinity"] = {REQUIRED: self._terms()}
        if self._has("spread"):
            keys = self._random.sample([self._zone, self._host], self._pick(1, 1, 2))
            spec["topologySpreadConstraints"] = list(map(self._spread, keys))

    def _node_term(self):
        named = {"key": "metadata.name", "operator": self._pick("In", "NotIn"), "values": [self._pick(*self.nodes)]}
        return self._pick(
            on_label(self._zone, self._pick("In", "NotIn"), *self._random.sample("abc", 2)),
            on_label(self._zone, self._pick("Exists", "Exists", "DoesNotExist")),
            on_label("size", self._pick("Gt", "Lt"), "4"),
            {"matchFields": [named]},
        )

    def _selector(self):
        plain = {"matchLabels": {"app": self._pick("x", "y")}}
        return self._pick(plain, plain, plain, on_label("app", "NotIn", "x"), on_label("app", "Exists"), {}, None)

    def _terms(self):
        terms = []
        for _ in range(self._pick(1, 1, 1, 2)):
            term = {"topologyKey": self._pick(self._zone, self._host), "labelSelector": self._selector()}
            term |= self._pick(
                *[{}] * 4,
                {"namespaces": [self._namespaces[1]]},
                {"namespaceSelector": {}},
                {"namespaceSelector": {"matchLabels": {"team": "b"}}, "namespaces": [self.name][: self._pick(0, 1)]},
            )
            if term["labelSelector"] is not None and self._chance(0.25):
                term[self._pick("matchLabelKeys", "mismatchLabelKeys")] = ["version"]
            terms.append(term)
        return terms

    def _spread(self, key):
        rule = {
            "topologyKey": key,
            "labelSelector": self._selector(),
            "maxSkew": self._pick(1, 1, 2),
            "whenUnsatisfiable": "DoNotSchedule",
            "minDomains": self._pick(None, None, 2, 3),
            "nodeAffinityPolicy": self._pick(None, "Honor", "Ignore"),
            "nodeTaintsPolicy": self._pick(None, "Honor", "Ignore"),
        }
        return rule | ({"matchLabelKeys": ["version"]} if rule["labelSelector"] and self._chance(0.3) else {})

    def _disk(self):
        name, read_only = self._pick("one", "one", "two"), self._chance(0.5)
        monitors = self._random.sample(["m1", "m2", "m3"], 2)
        return self._pick(
            {"iscsi": {"targetPortal": "p", "iqn": f"iqn.2001-04.com.example:{name}", "lun": 0, "readOnly": read_only}},
            {"rbd": {"monitors": monitors, "image": name, "readOnly": read_only}},
            {"gcePersistentDisk": {"pdName": name, "readOnly": read_only}},
        )

    def _storage(self):
        zones = [{"matchLabelExpressions": [{"key": self._zone, "values": self._random.sample("abc", 2)}]}]
        self.objects += [
            builders.storage_class(f"{self.name}-local"),
            builders.storage_class(f"{self.name}-dynamic", self._driver, allowedTopologies=self._pick(None, zones)),
            builders.storage_class(f"{self.name}-immediate", self._driver, volumeBindingMode="Immediate"),
            {"kind": "CSIDriver", "metadata": {"name": self._driver}, "spec": {"storageCapacity": self._chance(0.5)}},
        ]
        for name in self.nodes:
            if self._chance(0.6):
                self.objects.append(builders.attach_limit(name, self._pick(1, 2, 3), self._driver))
            if self._chance(0.7):
                pool = {"kind": "CSIStorageCapacity", "metadata": {"name": name}, "capacity": self._pick("1Gi", "9Gi")}
                pool |= {"storageClassName": f"{self.name}-dynamic", "nodeTopology": on_label(self._host, "In", name)}
                self._add(pool | ({"maximumVolumeSize": self._pick("1Gi", "2Gi")} if self._chance(0.3) else {}))
            for _ in range(self._pick(0, 1, 2, 3)):
                local = self._volume("local", self._pick("1Gi", "2Gi", "3Gi"), on=on_label(self._host, "In", name))
                local["metadata"]["labels"] = {"tier": self._pick("fast", "slow")}
                local["spec"] |= {"csi": None, "local": {"path": "/mnt"}}
            if self._chance(0.15):
                source = {"persistentVolumeName": self._volume("spare")["metadata"]["name"]}
                spec = {"attacher": self._driver, "nodeName": name, "source": source}
                self.objects.append({"kind": "VolumeAttachment", "metadata": {"name": name}, "spec": spec})

    def _volume(self, kind, size="3Gi", mode="ReadWriteOnce", **options):
        body = builders.volume(self._fresh("v"), f"{self.name}-{kind}", size, mode, driver=self._driver, **options)
        self.objects.append(body)
        return body

    def _mount(self, pod, namespace):
        """Pods that are there first use only bound claims."""
        member = "schedulingGates" in pod["spec"]
        volumes = pod["spec"].setdefault("volumes", [])
        for number in range(self._pick(1, 1, 2) if "volumes" in self.features else 0):
            kind = self._pick(
                *["bound", "local", "dynamic", "shared"] * 4, "ephemeral", "ephemeral", "immediate", "missing"
            )
            kind = kind if member else self._pick("bound", "bound", "shared")
            name, size = self._fresh("c"), self._pick("1Gi", "2Gi")
            if kind == "ephemeral":
                template = {"spec": builders.claim("", f"{self.name}-{self._pick('local', 'dynamic')}", size)["spec"]}
                volumes.append({"name": f"v{number}", "ephemeral": {"volumeClaimTemplate": template}})
                continue
            if kind == "shared" and self._claims:
                name = self._pick(*self._claims)
            elif kind in ("bound", "shared"):
                self._bound_claim(name, namespace)
            elif kind != "missing":
                selector = {"matchLabels": {"tier": "fast"}} if kind == "local" and self._chance(0.3) else None
                self._add(builders.claim(name, f"{self.name}-{kind}", size, selector=selector), namespace)
                self._claims.append(name)
            if {"claimName": name} not in [each.get("persistentVolumeClaim") for each in volumes]:
                volumes.append({"name": f"v{number}", "persistentVolumeClaim": {"claimName": name}})

    def _bound_claim(self, name, namespace):
        mode = self._pick("ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod")
        reach = self._pick(None, None, on_label(self._zone, "In", *self._random.sample("abc", 2)))
        volume = self._volume("static", mode=mode, on=reach)
        if self._chance(0.3):
            volume["metadata"]["labels"] = {
                self._pick(ZONE, "failure-domain.beta.kubernetes.io/zone"): self._pick("a", "a__b")
            }
        self._add(
            builders.claim(name, f"{self.name}-static", mode=mode, volumeName=volume["metadata"]["name"]), namespace
        )
        self._claims.append(name)
