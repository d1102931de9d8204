"""An operator that is broken on purpose, in the way that BROKEN names, to show that the checker can fail."""

import os

from abreast.api.scope import scope_of
from abreast.cli import main
from abreast.cluster.ledger import Ledger
from abreast.control.release.executor import Executor
from abreast.gang import scaling
from abreast.gang.minimum import Minimum
from abreast.kube.resources import PODS
from abreast.placement.actions import allocate, fit_checks
from abreast.placement.devices.inventory import Inventory
from abreast.placement.framework.built_in_policies import Capability


async def nothing(*_):
    pass


async def only_forget(self, pods):
    for pod in pods:
        self._cache.pods.remove(pod)


async def delete_instead(self, pods, *_):
    for pod in pods:
        await self._client.delete(PODS, pod)


def in_total_only(self, gang, context):
    return [each for each in headroom(self, gang, context) if not scope_of(each.resource)]


release, headroom = Executor._release, Capability.headroom
BREAKAGES = {
    "partly bound": [
        (Executor, "_release", lambda self, pods, *rest: release(self, [p for p in pods if not p.rank], *rest)),
        (Executor, "_patch_workloads", nothing),
    ],
    "node overfilled": [(Ledger, "_charge", lambda *_, **__: None)],
    "queue over capability": [(Capability, "headroom", lambda *_: ())],
    "flavor over capability": [(Capability, "headroom", in_total_only)],
    "device given twice": [(Inventory, "put_claim", lambda *_: None)],
    "Job failed": [(Executor, "_release", delete_instead)],
    "healthy member stopped": [(scaling, "in_force", lambda gang, attempt, needed, **_: needed)],
    "hold leaked": [(Executor, "_remove_helpers", only_forget)],
    "never started": [
        (module, "lacks_resources", lambda session, gang: gang.minimum == Minimum(3))
        for module in (allocate, fit_checks)
    ],
}

if __name__ == "__main__":
    for owner, name, replacement in BREAKAGES[os.environ["BROKEN"]]:
        setattr(owner, name, replacement)
    main()
