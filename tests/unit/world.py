"""A cache that tests fill by hand, with the manifests that the end-to-end tests use."""

import copy
import itertools
from datetime import UTC, datetime, timedelta

from abreast.api.config import Placement, Timing
from abreast.api.objects import Key
from abreast.app.sources import sources
from abreast.cluster.cache import Cache
from abreast.control.state import GangState
from abreast.gang.lifecycle import assess
from abreast.gang.story import Outlook, tell
from abreast.placement.planner import plan
from abreast.placement.profile import build_profiles
from abreast.sandbox.manifests import node
from tests.builders import GATE, GPU, GROUP
from tests.e2e.api import CLUSTER_SCOPED

START = datetime(2026, 1, 1, tzinfo=UTC)


def merged(base, patch):
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


class World:
    def __init__(self):
        self.cache, self.now, self.objects = Cache("abreast-system", ["example.com/rank"]), START, {}
        self.profiles = build_profiles(Placement())
        self._versions = itertools.count(1)

    def configure(self, *plugins, extra=(), **settings):
        """Makes `plugins`, given as in the configuration file, the default profile."""
        profiles = [{"name": "default", "plugins": list(plugins)}] if plugins else []
        self.profiles = build_profiles(Placement.model_validate({"profiles": profiles} | settings), extra)

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def add(self, *bodies, owner=None):
        """Does the API server's defaulting and the webhook's gating."""
        for body in map(copy.deepcopy, bodies):
            meta = body["metadata"]
            meta |= {"uid": f"{next(self._versions):08x}-uid", "generation": 1}
            meta["creationTimestamp"] = self.now.replace(microsecond=0).isoformat()
            if body["kind"] not in CLUSTER_SCOPED:
                meta.setdefault("namespace", "test")
            if owner:
                uid = self.objects["Job", owner]["metadata"]["uid"]
                reference = {"apiVersion": "batch/v1", "kind": "Job", "name": owner, "uid": uid}
                meta["ownerReferences"] = [reference | {"controller": True}]
            if body["kind"] == "Pod":
                for container in body["spec"]["containers"]:
                    container["resources"].setdefault("requests", container["resources"].get("limits", {}))
                if GROUP in meta["labels"] and "nodeName" not in body["spec"]:
                    body["spec"].setdefault("schedulingGates", [{"name": GATE}])
            self._put(body)

    def add_nodes(self, count, *, labels=None, taints=(), gpu=None, **resources):
        first = sum(kind == "Node" for kind, _ in self.objects) + 1
        resources = {name: str(amount) for name, amount in (resources | ({GPU: gpu} if gpu else {})).items()}
        names = [f"n{number}" for number in range(first, first + count)]
        self.add(*(node(name, resources, labels) | {"spec": {"taints": list(taints)}} for name in names))
        return names

    def change(self, kind, name, **patch):
        body = merged(self.objects[kind, name], patch)
        if "spec" in patch:
            body = merged(body, {"metadata": {"generation": body["metadata"]["generation"] + 1}})
        self._put(body)

    def delete(self, kind, name):
        self._store(kind).delete(self.objects.pop((kind, name)))

    def release(self, pod, node, *, bind=True):
        pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}}
        self.change(
            "Pod",
            pod,
            spec={"schedulingGates": None, "affinity": affinity, "nodeName": node if bind else None},
        )

    def assess(self, name, refusal=None):
        return assess(self.cache.gang(Key("test", name)), self.now, Timing(), refusal)

    def plan(self):
        """The placements of all gangs that want room, by name."""
        states = [GangState(self.assess(key.name)) for key in self.cache.groups.records]
        line = [s.demand(self.cache.ledger.charged(s.assessment.gang.key)) for s in states if s.assessment.wants_room]
        return {key.name: placement for key, placement in plan(self.cache.snapshot(), line, self.profiles).items()}

    def nodes_of(self, placement):
        """By the name of the pod."""
        return {self.cache.pods.by_uid[uid].name: node for uid, node in placement.assigned.items()}

    def record(self, name, refusal=None):
        """One look at a gang, as the cycle takes it, with the status written."""
        placement = self.plan().get(name)
        outlook = Outlook(placement.assigned, placement.no_fit) if placement else Outlook()
        status = tell(self.assess(name, refusal), outlook, self.now)
        self._put(self.objects["PodGroup", name] | {"status": status.to_raw()})
        return status

    def start(self, name):
        nodes = self.nodes_of(self.plan()[name])
        self.record(name)
        for pod, where in nodes.items():
            self.release(pod, where)
        return self.record(name)

    def _put(self, body):
        body = merged(body, {"metadata": {"resourceVersion": str(next(self._versions))}})
        self.objects[body["kind"], body["metadata"]["name"]] = body
        self._store(body["kind"]).put(body)

    def _store(self, kind):
        return next(store for resource, store in sources(self.cache).items() if resource.kind == kind)
