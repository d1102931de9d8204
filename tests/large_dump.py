"""Makes the dump of a large cluster, on which half of the gangs run and half wait."""

from abreast.api.config import Config
from abreast.api.objects import timestamp
from abreast.inquiry.dump import Dump
from abreast.sandbox.manifests import node
from tests.builders import GPU, pod, pod_group, queue
from tests.unit.world import World


def write_large_dump(path, size):
    """It has `size` nodes and as many gangs."""
    world = World()
    for rack in range(size // 20):
        first = rack * 20 + 1
        world.add(*(node(f"n{n}", {GPU: "8"}, {"example.com/rack": f"r{rack}"}) for n in range(first, first + 20)))
    world.add(*(queue(f"team-{number}") for number in range(40)))
    for number in range(size):
        name, runs = f"g{number}", number % 2 == 0
        attempt = {"number": 1, "startedAt": timestamp(world.now), "newestMemberAt": timestamp(world.now)}
        status = {
            "phase": "Running" if runs else "Waiting",
            "attempt": attempt | {"runningSince": timestamp(world.now)} if runs else attempt,
        }
        world.add(pod_group(name, 2, queue=f"team-{number // 2 % 40}") | {"status": status})
        for rank in (1, 2):
            where = {"nodeName": f"n{number + rank}"} if runs else {}
            world.add(pod(f"{name}-{rank}", name, gpu=8 - number % 3 * 2 * runs, **where))
    objects = {}
    for (kind, _), body in world.objects.items():
        objects.setdefault(kind, []).append(body)
    path.write_bytes(Dump(world.now, "abreast-system", Config(), objects).to_bytes())
