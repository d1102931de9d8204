"""Checks allocations against the rules of resource.k8s.io/v1. It shares no code with the planner."""

from collections import Counter, defaultdict
from itertools import combinations

from kubernetes.utils import parse_quantity

from tests.devices import DRIVER

_OURS = f"device.attributes['{DRIVER}']"
_MEMORY = f"device.capacity['{DRIVER}'].memory"
# What each selector means. One that raises KeyError reads something that the device lacks.
FOR_CLASSES = {
    f"device.driver == '{DRIVER}'": lambda it: it["driver"] == DRIVER,
    f"{_OURS}.type == 'gpu'": lambda it: it["type"] == "gpu",
    f"{_OURS}.type in ['gpu', 'mig']": lambda it: it["type"] in ("gpu", "mig"),
    f"{_OURS}.type == 'mig'": lambda it: it["type"] == "mig",
    f"{_OURS}.type == 'link'": lambda it: it["type"] == "link",
}
FOR_REQUESTS = {
    f"{_OURS}.model == 'A100'": lambda it: it["model"] == "A100",
    f"{_OURS}.model.lowerAscii().matches('^.*h100.*$')": lambda it: it["model"] == "H100",
    f"{_OURS}.index > 0 || {_OURS}.fast": lambda it: it["index"] > 0 or it["fast"],
    f"cel.bind(it, {_OURS}, it.index % 2 == 0 && it.model != '')": lambda it: it["index"] % 2 == 0,
    f"has({_OURS}.numa) && {_OURS}.numa == 0": lambda it: it.get("numa") == 0,
    f"'numa' in {_OURS} ? !{_OURS}.fast : true": lambda it: "numa" not in it or not it["fast"],
    f"{_OURS}.firmware.isGreaterThan(semver('1.9.0'))": lambda it: it["firmware"] != "1.2.3",
    f"{_MEMORY}.compareTo(quantity('8192Mi')) >= 0": lambda it: it["memory"] >= 8 << 30,
    f"!{_MEMORY}.isGreaterThan(quantity('8Gi'))": lambda it: it["memory"] <= 8 << 30,
    "size(device.attributes['other.example.com']) == 0": lambda it: True,
}
UNGUARDED = f"{_OURS}.numa == 1"
_MEANINGS = FOR_CLASSES | FOR_REQUESTS | {UNGUARDED: lambda it: it["numa"] == 1}


def results_of(claim):
    return (claim.get("status", {}).get("allocation") or {}).get("devices", {}).get("results", [])


def choices_of(request):
    """By the name that a result gives it."""
    if "exactly" in request:
        return {request["name"]: request["exactly"]}
    return {f"{request['name']}/{each['name']}": each for each in request["firstAvailable"]}


def consumption(device, choice):
    """What the request takes of each capacity, or None if the device can't meet it."""
    wanted, taken = (choice.get("capacity") or {}).get("requests", {}), {}
    for name, capacity in device.get("capacity", {}).items():
        policy, most = capacity.get("requestPolicy", {}), int(parse_quantity(capacity["value"]))
        amount = parse_quantity(wanted.get(name, policy.get("default", most)))
        valid = [amount]
        if "validValues" in policy:
            valid = map(parse_quantity, policy["validValues"])
        elif "validRange" in policy:
            bounds = {key: int(parse_quantity(each)) for key, each in policy["validRange"].items()}
            valid = range(bounds["min"], bounds.get("max", most) + 1, bounds["step"])
        taken[name] = min((each for each in valid if amount <= each <= most), default=None)
    return None if None in taken.values() or wanted.keys() - taken.keys() else taken


class Rules:
    def __init__(self, objects):
        by_kind, pools = defaultdict(list), defaultdict(list)
        for each in objects:
            by_kind[each["kind"]].append(each)
        self._classes = {each["metadata"]["name"]: each["spec"] for each in by_kind["DeviceClass"]}
        self._labels = {each["metadata"]["name"]: each["metadata"]["labels"] for each in by_kind["Node"]}
        self._taint_rules = [each["spec"] for each in by_kind["DeviceTaintRule"]]
        for spec in (each["spec"] for each in by_kind["ResourceSlice"]):
            pools[spec["driver"], spec["pool"]["name"]].append(spec)
        self.devices, self._counters = {}, {}
        for pool, specs in pools.items():
            newest = [s for s in specs if s["pool"]["generation"] == max(s["pool"]["generation"] for s in specs)]
            for spec in newest:
                for each in spec.get("sharedCounters", ()):
                    self._counters |= _amounts(pool, each["name"], each)
                for each in spec.get("devices", ()):
                    known = {
                        "id": (*pool, each["name"]),
                        "where": each if spec.get("perDeviceNodeSelection") else spec,
                        "complete": len(newest) == spec["pool"]["resourceSliceCount"],
                    }
                    self.devices[known["id"]] = each | known

    def faults(self, placed, others=()):
        """`placed` has claims, each with a node on which it is used. `others` are further claims that have devices."""
        claims = {each["metadata"]["name"]: each for each in (*others, *(claim for claim, _ in placed))}
        uses = _uses(claims.values())
        found = {fault for claim, node in placed for fault in self._of_claim(claim, node, uses)}
        return found | self.excess(uses, {_id(each) for claim, _ in placed for each in results_of(claim)})

    def excess(self, uses, among):
        """`uses` has the results for each device."""
        found, counters = set(), Counter()
        for key in uses.keys() & self.devices.keys():
            counters.update(_counters_of(self.devices[key]))
        for device in (self.devices[key] for key in among if key in uses and key in self.devices):
            if len(uses[device["id"]]) > 1 and not device.get("allowMultipleAllocations"):
                found.add("a device is given twice")
            if any(each < 0 for each in _left(device, uses).values()):
                found.add("a capacity is exceeded")
            if any(counters[name] > self._counters[name] for name in _counters_of(device)):
                found.add("a counter is exceeded")
        return found

    def search(self, claims, node, others):
        """Tries every way to allocate the claims on the node. Returns them with the first that is valid, or None."""
        pin = {"nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "values": [node]}]}]}
        wanted = [(at, each) for at, claim in enumerate(claims) for each in claim["spec"]["devices"]["requests"]]
        uses = _uses(others)

        def as_far_as(chosen):
            for at, claim in enumerate(claims):
                own = [(request, way) for (its, request), way in zip(wanted, chosen, strict=False) if its == at]
                spec = {"devices": claim["spec"]["devices"] | {"requests": [request for request, _ in own]}}
                allocation = {"devices": {"results": [each for _, way in own for each in way]}, "nodeSelector": pin}
                yield claim | {"spec": spec, "status": {"allocation": allocation}}

        def extend(chosen):
            if self.faults([(each, node) for each in as_far_as(chosen)], others):
                return None
            if len(chosen) == len(wanted):
                return list(as_far_as(chosen))
            ways = self._ways(wanted[len(chosen)][1], node, uses)
            return next(filter(None, (extend([*chosen, way]) for way in ways)), None)

        return extend([])

    def _ways(self, request, node, uses):
        for name, choice in choices_of(request).items():
            results = []
            for device in (each for each in self.on(node) if self._matches(each, choice)):
                taken, left = consumption(device, choice), _left(device, uses)
                if taken is not None and (choice.get("adminAccess") or all(taken[each] <= left[each] for each in left)):
                    result = dict(zip(("driver", "pool", "device"), device["id"], strict=True))
                    shared = (
                        {"shareID": "", "consumedCapacity": taken} if device.get("allowMultipleAllocations") else {}
                    )
                    results.append(result | shared | {"request": name, "adminAccess": choice.get("adminAccess")})
            yield from combinations(results, choice.get("count", len(results)))

    def _of_claim(self, claim, node, uses):
        wanted, results = claim["spec"]["devices"], results_of(claim)
        if not all(_id(each) in self.devices for each in results):
            yield "a device does not exist"
            return
        devices = [self.devices[_id(each)] for each in results]
        for choices in map(choices_of, wanted["requests"]):
            if len(names := {each["request"] for each in results} & choices.keys()) != 1:
                yield "a request is not met in exactly one way"
            for name in names:
                yield from self._of_request(choices[name], [r for r in results if r["request"] == name], node, uses)
            if any(self._matches(it, each) is None for each in choices.values() for it in self.on(node)):
                yield "a selector fails on one of the node's devices"
            if any(each["allocationMode"] == "All" for each in choices.values()):
                yield from ("All is taken of an incomplete pool" for each in self.on(node) if not each["complete"])
        for rule in wanted.get("constraints", ()):
            name = (rule.get("matchAttribute") or rule["distinctAttribute"]).partition("/")[2]
            values = [
                _facts(device).get(name)
                for device, each in zip(devices, results, strict=True)
                if not rule.get("requests") or {each["request"], each["request"].split("/")[0]} & {*rule["requests"]}
            ]
            if None in values or ("matchAttribute" in rule and len(set(values)) > 1):
                yield "an attribute is missing or does not match"
            elif "distinctAttribute" in rule and len(set(values)) < len(values):
                yield "an attribute is not distinct"
        allowed = {each for each in self._labels if self._reaches(claim["status"]["allocation"], each)}
        if node not in allowed or not all(self._reaches(it["where"], each) for it in devices for each in allowed):
            yield "a node can't reach a device"
        whole = [each["id"] for each in devices if not each.get("allowMultipleAllocations")]
        if len(set(whole)) < len(whole):
            yield "a claim has a device twice"

    def _of_request(self, choice, results, node, uses):
        given = {_id(each) for each in results}
        if len(given) < len(results):
            yield "a request has a device twice"
        if choice["allocationMode"] != "All" and len(results) != choice["count"]:
            yield "the count is wrong"
        for device in self.on(node) if choice["allocationMode"] == "All" else ():
            if device["id"] not in given and self._matches(device, choice):
                taken, left = consumption(device, choice), _left(device, uses)
                if taken is not None and all(taken[name] <= left[name] for name in left):
                    yield "All leaves out a device"
        for result in results:
            device = self.devices[_id(result)]
            if not self._matches(device, choice) or (taken := consumption(device, choice)) is None:
                yield "a device does not meet its request"
            elif device.get("allowMultipleAllocations") and not choice.get("adminAccess"):
                stated = {name: parse_quantity(each) for name, each in result.get("consumedCapacity", {}).items()}
                yield from ["the consumed capacity is wrong"] * (stated != taken or "shareID" not in result)
            if bool(result.get("adminAccess")) != bool(choice.get("adminAccess")):
                yield "admin access is wrong"
            if not device["complete"]:
                yield "a pool is incomplete"
            if not all(_is_tolerated(each, choice.get("tolerations", ())) for each in self.taints(device)):
                yield "a taint is not tolerated"

    def on(self, node):
        return [each for each in self.devices.values() if self._reaches(each["where"], node)]

    def _reaches(self, where, node):
        """Knows only the operator In."""
        facts = self._labels[node] | {"metadata.name": node}
        (term,) = where.get("nodeSelector", {}).get("nodeSelectorTerms", [{}])
        requirements = (each for part in term.values() for each in part or ())
        return where.get("nodeName", node) == node and all(facts.get(r["key"]) in r["values"] for r in requirements)

    def _matches(self, device, choice):
        of_class = self._classes[choice["deviceClassName"]]["selectors"] if "deviceClassName" in choice else []
        try:
            return all(_means(each["cel"]["expression"], device) for each in [*of_class, *choice.get("selectors", ())])
        except KeyError:
            return None

    def taints(self, device):
        yield from device.get("taints", ())
        for rule in self._taint_rules:
            selector, parts = rule["deviceSelector"], zip(("driver", "pool", "device"), device["id"], strict=True)
            if all(selector.get(key, value) == value for key, value in parts) and self._matches(device, selector):
                yield rule["taint"]


def _means(expression, device):
    if expression not in _MEANINGS:  # the class of a case's own driver
        return expression == f"device.driver == '{device['id'][0]}'"
    return _MEANINGS[expression](_facts(device))


def _uses(claims):
    uses = defaultdict(list)
    for result in (each for claim in claims for each in results_of(claim) if not each.get("adminAccess")):
        uses[_id(result)].append(result)
    return uses


def _id(result):
    return result["driver"], result["pool"], result["device"]


def _facts(device):
    facts = {name: next(iter(each.values())) for name, each in device.get("attributes", {}).items()}
    facts |= {name: parse_quantity(each["value"]) for name, each in device.get("capacity", {}).items()}
    return {name.rpartition("/")[2]: value for name, value in facts.items()} | {"driver": device["id"][0]}


def _amounts(pool, set_name, holder):
    return {(pool, set_name, name): parse_quantity(each["value"]) for name, each in holder["counters"].items()}


def _counters_of(device):
    sets = device.get("consumesCounters", ())
    return {key: n for each in sets for key, n in _amounts(device["id"][:2], each["counterSet"], each).items()}


def _left(device, uses):
    taken = [each.get("consumedCapacity", {}) for each in uses.get(device["id"], ())]
    return {
        name: parse_quantity(capacity["value"]) - sum(parse_quantity(each.get(name, 0)) for each in taken)
        for name, capacity in device.get("capacity", {}).items()
    }


def _is_tolerated(taint, tolerations):
    return any(
        each.get("key", taint["key"]) == taint["key"]
        and each.get("effect", taint["effect"]) == taint["effect"]
        and (each.get("operator") == "Exists" or each.get("value") == taint.get("value"))
        for each in tolerations
    )
