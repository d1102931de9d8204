"""Random flavors, queues and gangs. The checks work from the drawn numbers, and share nothing with the planner."""

from collections import Counter

from hypothesis import event, given, settings
from hypothesis import strategies as st

from tests.builders import GPU, flavor, gang, queue
from tests.settings import examples
from tests.unit.world import World

MODELS = "xyz"
some_models = st.lists(st.sampled_from(MODELS), unique=True)
amounts = st.fixed_dictionaries({}, optional=dict.fromkeys(("guarantee", "deserved", "capability"), st.integers(0, 16)))
queues = st.dictionaries(st.sampled_from(MODELS), amounts)
gangs = st.fixed_dictionaries(
    {
        "queue": st.sampled_from("abc"),
        "flavors": some_models,
        "minimum": st.integers(1, 3),
        "surplus": st.integers(0, 2),
        "gpu": st.sampled_from([1, 2, 4, 8]),
        "priority": st.integers(0, 1),
    }
)
PATHS = {"a": ["a", "lab"], "b": ["b", "lab"], "c": ["c"]}


@settings(max_examples=examples(120))
@given(
    st.lists(st.sampled_from([*MODELS, "none"]), min_size=2, max_size=7),
    st.fixed_dictionaries(dict.fromkeys(("lab", *PATHS), queues)),
    st.lists(st.lists(gangs, min_size=1, max_size=4), min_size=1, max_size=3),
)
def test_no_queue_is_over_a_flavors_capability_and_each_gang_has_one_flavor_that_it_may(models, stated, waves):
    world, model_of, specs, running = World(), {}, {}, {}
    for model in models:
        model_of |= dict.fromkeys(world.add_nodes(1, gpu=8, labels={"model": model}), model)
    world.add(*map(flavor, MODELS))
    for name, shares in stated.items():
        listed = [{"name": model} | {field: {GPU: n} for field, n in each.items()} for model, each in shares.items()]
        world.add(queue(name, flavors=listed, parent="lab" if name in "ab" else None))

    def surely_fits(spec, model):
        limits = [stated[each].get(model, None if stated[each] else {}) for each in PATHS[spec["queue"]]]
        wanted, is_promised = (
            spec["minimum"] * spec["gpu"],
            any("guarantee" in q.get(model, {}) for q in stated.values()),
        )
        is_allowed = all(each is not None and wanted <= each.get("capability", wanted) for each in limits)
        return (
            is_allowed
            and not is_promised
            and model in (spec["flavors"] or [model])
            and wanted <= 8 * models.count(model)
        )

    for wave in waves:
        for spec in wave:
            specs[name := f"g{len(specs)}"] = spec
            size, group = spec["minimum"] + spec["surplus"], {"queue": spec["queue"], "flavors": spec["flavors"]}
            world.add(
                *gang(name, size, minimum=spec["minimum"], gpu=spec["gpu"], priority=spec["priority"], group=group)
            )
        placements = {name: each for name, each in world.plan().items() if not each.preemption}
        for name, placement in placements.items():
            for member, node in world.nodes_of(placement).items():
                running.setdefault(name, []).append(node)
                world.release(member, node)
        for name in running:
            world.record(name)
        world.wait(1)

        assert running or not any(surely_fits(spec, model) for spec in wave for model in MODELS)
        used = Counter()
        for name, nodes in running.items():
            spec, (model,) = specs[name], {model_of[node] for node in nodes}
            event("a second choice" if spec["flavors"] and model != spec["flavors"][0] else "placed")
            assert model in (spec["flavors"] or [model])
            for each in PATHS[spec["queue"]]:
                assert model in (stated[each] or [model])
                used[each, model] += spec["gpu"] * len(nodes)
        assert all(n <= stated[each].get(model, {}).get("capability", n) for (each, model), n in used.items())
