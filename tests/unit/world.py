"""A cache that tests fill by hand, with the manifests that the end-to-end tests use."""

import copy
import itertools
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from abreast.api.config import Config, Placement, Timing
from abreast.api.grant import spell_grant
from abreast.api.names import GRANT_ANNOTATION
from abreast.api.objects import Key
from abreast.api.pod import Member
from abreast.app.plugins import load_rules
from abreast.app.sources import new_cache, sources
from abreast.cluster.listener import Listener
from abreast.control.scheduler.gangs import GangCache
from abreast.gang.grants import terms_of
from abreast.gang.lifecycle import assess
from abreast.gang.status import PlanResult, build_status
from abreast.inquiry.dump import Dump
from abreast.inquiry.what_if import WhatIf
from abreast.placement.framework.profile import build_profiles
from abreast.placement.planner import Planner
from abreast.sandbox.manifests import node
from tests.builders import GATE, GPU, GROUP, gang
from tests.e2e.api import CLUSTER_SCOPED

DEFAULT_RULES = load_rules(Config())
CONFIG = Config.model_validate({"placement": {"rankLabels": ["example.com/rank"]}})
START = datetime(2026, 1, 1, tzinfo=UTC)


def merged(base, patch):
    result = dict(base)
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key, {}), value) if isinstance(value, dict) else value
    return result


def victims_of(placement):
    return sorted(each.name for each in placement.preemption.victims) if placement.preemption else None


class World:
    def __init__(self):
        self.cache, self.now, self.objects = new_cache(CONFIG, "abreast-system"), START, {}
        self.rules = DEFAULT_RULES
        self._versions = itertools.count(1)

    def configure(self, *plugins, extra=(), **settings):
        """Makes `plugins`, given as in the configuration file, the default profile."""
        profiles = [{"name": "default", "plugins": list(plugins)}] if plugins else []
        built = build_profiles(Placement.model_validate({"profiles": profiles} | settings), extra)
        self.rules = replace(self.rules, profiles=built)

    def schedule(self, **settings):
        self.rules = load_rules(Config.model_validate({"scheduling": settings}))

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)

    def add(self, *bodies, owner=None):
        """Does the API server's defaulting and the webhook's gating. `owner` is a Job's name, or KIND/NAME."""
        for body in map(copy.deepcopy, bodies):
            meta = body["metadata"]
            meta |= {"uid": f"{next(self._versions):08x}-uid", "generation": 1}
            meta["creationTimestamp"] = self.now.replace(microsecond=0).isoformat()
            if body["kind"] not in CLUSTER_SCOPED:
                meta.setdefault("namespace", "test")
            if owner:
                kind, _, name = owner.rpartition("/")
                uid = self.objects[kind or "Job", name]["metadata"]["uid"]
                reference = {
                    "apiVersion": "apps/v1" if kind else "batch/v1",
                    "kind": kind or "Job",
                    "name": name,
                    "uid": uid,
                }
                meta["ownerReferences"] = [reference | {"controller": True}]
            if body["kind"] == "Pod":
                for container in body["spec"]["containers"]:
                    resources = container.setdefault("resources", {})
                    resources.setdefault("requests", resources.get("limits", {}))
                if GROUP in meta.get("labels", {}) and "nodeName" not in body["spec"]:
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
        self.store(kind).delete(self.objects.pop((kind, name)))

    def release(self, pod, node, *, bind=True):
        pin = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [pin]}}}
        member = self.cache.pods.records[Key(self.objects["Pod", pod]["metadata"]["namespace"], pod)]
        gang = self.cache.gangs.get(member.group_key) if isinstance(member, Member) else None
        path = gang and self.cache.queue_tree.paths.get(gang.spec.queue, ())
        terms = gang and terms_of(assess(gang, self.now, Timing()), self.now, path)
        notes = {GRANT_ANNOTATION: spell_grant(terms.for_member(member.requests, member.role))} if terms else {}
        self.change(
            "Pod",
            pod,
            metadata={"annotations": notes},
            spec={"schedulingGates": None, "affinity": affinity, "nodeName": node if bind else None},
        )

    def assess(self, name, refusal=None):
        return assess(self.cache.gangs.get(Key("test", name)), self.now, Timing(), refusal)

    def plan(self):
        """The placements of all gangs that want room, by name, as a new leader would find them."""
        self.cache.occupancy.forget_promises()
        gang_cache = GangCache(self.cache, Planner(self.rules), Timing())
        for key in sorted(self.cache.gangs.keys()):
            gang_cache.assess(key, self.now)
        self.last_plan = gang_cache.plan(self.now)[0]
        self.places = {key.name: state.place_in_line for key, state in gang_cache.states.items() if state.place_in_line}
        self.cache.occupancy.forget_promises()
        placements = {key.name: placement for key, placement in self.last_plan.placements.items()}
        assert not [each for each in placements.values() if each.no_fit and each.no_fit.reason == "PlannerFailed"]
        return placements

    def nodes_of(self, placement):
        """By the name of each pod that exists."""
        pods = self.cache.pods.by_uid
        return {pods[uid].name: node for uid, node in placement.assigned.items() if uid in pods}

    def record(self, name, refusal=None):
        """One look at a gang, as the cycle takes it, with the status written."""
        placement = self.plan().get(name)
        result = (
            PlanResult(placement.assigned, placement.no_fit, preemption=placement.preemption)
            if placement
            else PlanResult()
        )
        status = build_status(self.assess(name, refusal), result, self.now)
        self.write_status(name, status)
        return status

    def write_status(self, name, status):
        self._put(self.objects["PodGroup", name] | {"status": status.to_raw()})

    def start(self, name):
        nodes = self.nodes_of(self.plan()[name])
        self.record(name)
        for pod, where in nodes.items():
            self.release(pod, where)
        return self.record(name)

    def run(self, name, size, **options):
        """A gang of bare pods that has started, a second before whatever comes next."""
        self.add(*gang(name, size, **options))
        self.start(name)
        self.wait(1)

    def _put(self, body):
        body = merged(body, {"metadata": {"resourceVersion": str(next(self._versions))}})
        self.objects[body["kind"], body["metadata"]["name"]] = body
        self.store(body["kind"]).put(body)

    @property
    def kinds(self):
        return {resource.kind for resource in sources(self.cache)}

    def store(self, kind):
        return next(store for resource, store in sources(self.cache).items() if resource.kind == kind)


class Leader(Listener):
    """One cache of gangs that lasts, as in the operator. The clock stands still, so no message is refreshed."""

    def __init__(self, world, **options):
        self.world, self.changed = world, world.cache.gangs.keys()
        self.gang_cache = GangCache(world.cache, Planner(world.rules), Timing(), **options)
        world.cache.listener = self

    def gang_changed(self, key):
        self.changed.add(key)

    def turn(self, being_written=()):
        """The names of the gangs that were planned."""
        for key in sorted(self.changed):
            self.gang_cache.assess(key, self.world.now)
        self.changed = set()
        plan, _ = self.gang_cache.plan(self.world.now, lambda key: key.name in being_written)
        return {key.name for key in plan.placements}

    def placement(self, name):
        return self.gang_cache.states[Key("test", name)].placement

    def settle(self):
        for _ in range(3):
            self.turn()
        return self


def what_if(world, reader=""):
    objects = {}
    for (kind, _), body in world.objects.items():
        objects.setdefault(kind, []).append(body)
    found = WhatIf.of(Dump(world.now, "home", Config(), objects))
    found.reader = reader
    return found
