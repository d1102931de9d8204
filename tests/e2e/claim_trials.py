"""The planner's DRA allocations against the real kube-scheduler, and against the rules in tests/device_rules.py.

What the planner places must be valid by those rules, and be bound on exactly those nodes. In most cases one member's
claims are left for kube-scheduler to allocate, which shows that it could. A single pod that the planner refuses must be
refused too.

The allocator of 1.34 has faults of its own. A difference that is put down to one of them is counted and printed. The
commits below are those of github.com/kubernetes/dynamic-resource-allocation that mend them; a fault without one can
be read in `allocateDevice`, in structured/internal/experimental/allocator_experimental.go.
"""

import copy
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

from abreast.api.config import Config, Timing
from abreast.api.objects import Key
from abreast.api.resource_claim import FINALIZER, Consumer
from abreast.app.plugins import load_rules
from abreast.app.sources import sources
from abreast.cluster.cache import Cache
from abreast.control.scheduler.gangs import GangCache
from abreast.gang import claim_patches, patches
from abreast.placement.planner import Planner
from tests.device_rules import Rules, choices_of, results_of
from tests.devices import request
from tests.e2e.api import Api, eventually
from tests.e2e.cluster import condition_of, name_of
from tests.e2e.random_claims import EXTENDED, NAMESPACE, Case, shared_objects

RULES = load_rules(Config.model_validate({"scheduling": {"actions": ["enqueue", "allocate"], "drain": False}}))
UNGATE = [{"op": "remove", "path": "/spec/schedulingGates"}]
# kube-scheduler may bind a pod that we refuse only if its allocation breaks one of these rules, and a search by
# brute force finds none that keeps them all.
BREAKS = {
    "an attribute is not distinct",  # it compares pointers (e5c5ce5)
    "a pool is incomplete",  # it minds that only for All (bcad823)
    "a request has a device twice",  # a shareable one, since each search starts over (4de3db9)
    "a capacity is exceeded",  # it checks that of the wrong device (5c9dd88)
    "a counter is exceeded",  # it forgets the counters of a shareable device that is in use (89c46e8)
    "a request is not met in exactly one way",  # after one device for All, it is back at the first choice (e0e0199)
    # This one is no fault: it aborts only if it comes to that device, in an order of pools that is left to chance.
    "a selector fails on one of the node's devices",
}


def compare(plane, seeds):
    """Returns a `Trial` for each seed, once kube-scheduler has decided on every pod that was released."""
    api = Api(plane.kubectl.kubeconfig, NAMESPACE)
    common = [each for each in map(api.create, shared_objects()) if each["kind"] == "DeviceClass"]
    trials = [Trial(api, for_version(Case(seed), plane.minor_version), common) for seed in seeds]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(Trial.create, trials))
        plane.start_controllers(evicting=False)
        pods = eventually(lambda: pods_with_claims(api), seconds=120, pause=1)
        claims = by_case(api, "ResourceClaim")
        for each in trials:
            each.plan(pods[each.case.name], claims[each.case.name])
        list(threads.map(Trial.release, trials))
    plane.start_scheduler()  # last, so that it has listed everything before it sees its first pod
    eventually(lambda: plane.processes.check() or is_settled(api), seconds=180, pause=1)
    pods, claims = by_case(api, "Pod"), by_case(api, "ResourceClaim")
    for each in trials:
        each.disagreements += each.judge(pods[each.case.name], claims[each.case.name])
    return trials


def for_version(case, minor):
    """After 1.34, shared counters have a slice of their own, and taint rules need a gate that crashes 1.36.2."""
    if minor > 34:
        case.objects[:] = [each for each in case.objects if each["kind"] != "DeviceTaintRule"]
        for each in [each for each in case.objects if "sharedCounters" in each.get("spec", ())]:
            each["spec"]["pool"]["resourceSliceCount"] += 1
            counters = copy.deepcopy(each)
            counters["metadata"]["name"] += "-counters"
            del counters["spec"]["devices"], each["spec"]["sharedCounters"]
            case.objects.append(counters)
    return case


class Trial:
    """Each case has a cache of its own, since one shareable device changes how its whole class is counted."""

    def __init__(self, api, case, common):
        self.case, self.outcome, self.excuse, self.disagreements = case, None, None, []
        self._api, self._stored = api, list(common)
        self._rules = Rules([*common, *case.objects])
        self._expected, self._faults, self._left = {}, set(), []
        self._writes = []

    def create(self):
        for body in self.case.objects:
            made = self._api.create(body)
            if body["kind"] == "ResourceClaim" and "status" in body:
                self._api.patch("ResourceClaim", f"{name_of(body)}/status", {"status": body["status"]})
            elif body["kind"] not in ("Pod", "ResourceClaim"):
                self._stored.append(made)

    def plan(self, pods, claims):
        cache, (group,) = Cache(), copy.deepcopy(self.case.groups)
        now, key = datetime.now(UTC), Key(NAMESPACE, name_of(group))
        group["metadata"] |= {"namespace": NAMESPACE, "uid": key.name, "resourceVersion": "1", "generation": 1}
        group["metadata"]["creationTimestamp"] = now.isoformat()
        stores = {resource.kind: store for resource, store in sources(cache).items()}
        for raw in (*self._stored, group, *claims, *pods):
            stores[raw["kind"]].put(raw)
        assert not any(each.malformed for each in stores.values())
        gang_cache = GangCache(cache, Planner(RULES), Timing())
        gang_cache.assess(key, now)
        placement = gang_cache.plan(now, lambda _: False)[0].placements[key]
        if placement.assigned:
            self._place(cache, placement, {name_of(each): each for each in claims})
            return
        assert placement.no_fit.reason not in ("PluginFailed", "PlannerFailed"), (key, placement.no_fit)
        self.outcome = "pod refused" if self.case.size == 1 else "gang refused"
        if self.case.size == 1:
            self._expected[f"{key.name}-0"] = None
            self._writes.append(("Pod", f"{key.name}-0", UNGATE))

    def _place(self, cache, placement, claims):
        self.outcome, users, placed, releases = "placed", defaultdict(list), [], []
        members = {cache.pods.by_uid[uid].name: (cache.pods.by_uid[uid], n) for uid, n in placement.assigned.items()}
        for pod, node in members.values():
            self._expected[pod.name] = node
            self._faults |= {f"we don't model {pod.shape.unmodelled}"} if pod.shape.unmodelled else set()
            releases.append(("Pod", pod.name, patches.release(pod, node)))
            for each in pod.resource_claims:
                users[Key(NAMESPACE, each.claim)].append(pod)
        # kube-scheduler chooses the devices for each extended resource, and could take those that the member needs.
        has_rivals = len(members) > 1 and any(each.extended for pod, _ in members.values() for each in pod.shape.claims)
        left = [members[max(members)][0]] if self.case.leaves_a_member and not has_rivals else []
        for key, pods in users.items():
            if key not in placement.devices:
                self._faults.add(f"{key.name} got no devices")
                continue
            classes = cache.occupancy.devices.catalog.classes
            status = claim_patches.allocate(cache.resource_claims.records[key], placement.devices[key], classes)
            placed += [(claims[key.name] | {"status": status}, self._expected[pod.name]) for pod in pods]
            if pods == left:
                self._left.append(claims[key.name])
                continue
            status = status | claim_patches.reserve([Consumer(pod.uid, pod.name) for pod in pods])
            self._writes.append(("ResourceClaim", key.name, {"metadata": {"finalizers": [FINALIZER]}}))
            self._writes.append(("ResourceClaim", f"{key.name}/status", {"status": status}))
        self._faults |= self._rules.faults(placed, claims.values())
        self._writes += releases

    def release(self):
        for write in self._writes:
            self._api.patch(*write)

    def judge(self, pods, claims):
        yield from (f"in our allocation, {each}" for each in sorted(self._faults))
        for pod in (each for each in pods if name_of(each) in self._expected):
            ours, theirs = self._expected[name_of(pod)], pod["spec"].get("nodeName")
            if ours == theirs:
                continue
            its = [each for each in claims if name_of(each) in claims_of(pod)]
            others = [each for each in claims if each not in its]
            faults = self._rules.faults([(each, theirs) for each in its], claims) if theirs else set()
            if not ours and faults & BREAKS and not any(self._rules.search(its, n, others) for n in self.case.nodes):
                self.excuse = f"where kube-scheduler has allocated, {min(faults & BREAKS)}"
            elif not theirs and (excuse := self._why_it_may_miss(pod, its, ours)):
                self.excuse = f"kube-scheduler misses a valid allocation: {excuse}"
            else:
                said = condition_of(pod, "PodScheduled").get("message") or [results_of(each) for each in its]
                yield f"{name_of(pod)}: we chose {ours}, and kube-scheduler {theirs}: {said} {faults or ''}"

    def _why_it_may_miss(self, pod, claims, node):
        """Names a fault of its search that these claims may run into. Our own allocation shows that one exists."""
        has_plugin = any(EXTENDED in n["status"]["allocatable"] for n in self._stored if name_of(n) == node)
        if has_plugin and claims and EXTENDED in pod["spec"]["containers"][0]["resources"].get("limits", ()):
            # See `filterExtendedResources` and `createDeviceRequests` in its plugin DynamicResources.
            return "for a pod with a claim, it wants devices even for what the node's device plugin serves"
        said = condition_of(pod, "PodScheduled").get("message", "")
        if "is currently being updated" in said and f"/{self.case.name}-" not in said.partition("resource pool")[2]:
            return "from 1.35, it gives up on All for an incomplete pool that the node can't reach"
        specs = [each["spec"]["devices"] for each in claims if name_of(each) in map(name_of, self._left)]
        if not has_plugin and EXTENDED in pod["spec"]["containers"][0]["resources"].get("limits", ()):
            specs.append({"requests": [request()]})  # the claim that it makes itself
        choices = [pair for spec in specs for each in spec["requests"] for pair in choices_of(each).items()]
        devices = [each for each in self._rules.on(node) if "filler" not in each["name"]]
        has_counters = any("consumesCounters" in each for each in devices)
        has_capacity = any("capacity" in each for _, each in choices) or any(
            each.get("allowMultipleAllocations") for each in devices
        )
        is_constrained = any(spec.get("constraints") for spec in specs)
        is_tainted = any(any(self._rules.taints(each)) for each in devices)
        of_all = [name for name, each in choices if each["allocationMode"] == "All"]
        is_admin = any(each.get("adminAccess") for _, each in choices)
        faults = {
            "it loses track of All under firstAvailable (e0e0199)": any("/" in name for name in of_all),
            "it does not go back when All breaks a constraint": of_all and is_constrained,
            "it charges for admin access": is_admin and (has_counters or len(specs) > 1 or has_capacity),
            "it keeps the counters of a device that it passes over": has_counters and (is_constrained or is_tainted),
            "it checks the capacity of the wrong device (5c9dd88)": has_capacity,
        }
        return next((fault for fault, applies in faults.items() if choices and applies), None)


def by_case(api, kind):
    found = defaultdict(list)
    for each in api.list(kind):
        found["-".join(name_of(each).split("-")[:2])].append(each | {"kind": kind})
    return found


def claims_of(pod):
    made = [*pod["status"].get("resourceClaimStatuses", ()), pod["status"].get("extendedResourceClaimStatus", {})]
    return {each.get("resourceClaimName") for each in (*pod["spec"].get("resourceClaims", ()), *made)} - {None}


def pods_with_claims(api):
    pods = by_case(api, "Pod")
    everyone = (pod for each in pods.values() for pod in each)
    waiting = [pod for pod in everyone if len(claims_of(pod)) < len(pod["spec"].get("resourceClaims", ()))]
    if halfway := [pod for pod in waiting if pod["status"].get("resourceClaimStatuses")]:
        complete_statuses(api, halfway)
    return not waiting and pods


def complete_statuses(api, pods):
    """The claim controller of 1.34 may name a pod's two claims by turns for ever, each time dropping the other."""
    made = defaultdict(list)
    for claim in api.list("ResourceClaim"):
        for owner in claim["metadata"].get("ownerReferences", ()):
            entry = claim["metadata"]["annotations"]["resource.kubernetes.io/pod-claim-name"]
            made[owner["name"]].append((entry, name_of(claim)))
    for name in map(name_of, pods):
        statuses = [{"name": entry, "resourceClaimName": claim} for entry, claim in dict(made[name]).items()]
        api.patch("Pod", f"{name}/status", {"status": {"resourceClaimStatuses": statuses}})


def is_settled(api):
    released = (
        pod for pod in api.list("Pod", fieldSelector="spec.nodeName=") if not pod["spec"].get("schedulingGates")
    )
    return all(condition_of(pod, "PodScheduled").get("reason") != "SchedulingGated" for pod in released)
