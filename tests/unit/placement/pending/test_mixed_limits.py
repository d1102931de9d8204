"""Where limits, flavors, services and elastic gangs meet, no gang starves and every limit holds."""

from collections import Counter
from random import Random

import pytest

from tests.builders import GPU
from tests.settings import examples
from tests.unit.placement.pending.streams import Streams, job, limited

FIFO = {"ordering": "StrictFIFO"}


def family(**terms):
    return [limited("parent", **terms), limited("a", "parent"), limited("b", "parent")]


# The nodes, the queues, a service, the streams, and the gang that must start.
SCENES = {
    "a service within its guarantee": (
        "xxx",
        [limited("a"), limited("b", guarantee=4)],
        job("b", gpu=4),
        [job("a")],
        job("a", 2, 4),
    ),
    "the same under a capability": (
        "xxxxx",
        [*family(capability=16), limited("c", "parent", guarantee=8)],
        job("c", gpu=4),
        [job("a")],
        job("a", 2, 4),
    ),
    "a sibling with a smaller share": ("xxxx", family(capability=8), job("b", gpu=4), [job("a")], job("b", gpu=2)),
    "the same under a user's limit": ("xxxx", family(user=8), job("b", gpu=4), [job("a")], job("b", gpu=2)),
    "drains that move to the better flavor": (
        "xxyy",
        [limited("a"), limited("b")],
        None,
        [job("a")],
        job("b", 2, 4, flavors="x"),
    ),
    "a strict queue's drain": (
        "xxyy",
        [limited("a"), limited("b", **FIFO)],
        None,
        [job("a", gpu=2)],
        job("b", gpu=2, flavors="x"),
    ),
    "younger drains of a strict queue": (
        "xxyy",
        [limited("a", y={"capability": 4}), limited("b", **FIFO), limited("c", guarantee=4)],
        None,
        [job("b", gpu=2, surplus=1)],
        job("a", gpu=4, flavors="y"),
    ),
    "younger drains in another flavor": (
        "xxyy",
        [limited("a", x={"capability": 4})],
        None,
        [job("a")],
        job("a", gpu=4, flavors="x"),
    ),
    "two limits by turns": (
        "xxxxxx",
        [limited("parent", user=10), limited("a", "parent", capability=8), limited("b", "parent")],
        None,
        [job("a", user="bob"), job("b")],
        job("a", 2, 4),
    ),
    "younger drains of its own queue": (
        "xxxyy",
        [limited("a"), limited("b", x={"capability": 6}), limited("c", x={"guarantee": 2}, y={"guarantee": 2})],
        None,
        [job("b", gpu=2), job("a")],
        job("b", 3, 2, flavors="x"),
    ),
    "earmarks that move to the better flavor": (
        "xxyy",
        family(y={"capability": 6}),
        None,
        [job("a")],
        job("b", gpu=4, flavors="x"),
    ),
    "its user's surplus members": (
        "xxxxx",
        [limited("a", user=10), limited("b")],
        None,
        [job("b"), job("a", surplus=2)],
        job("a", 3, 3),
    ),
}


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("scene", SCENES)
def test_a_gang_is_not_starved_by(scene):
    nodes, queues, service, streams, large = SCENES[scene]
    cluster = Streams(nodes, queues).run(**({"service": service | {"is_service": True}} if service else {}))
    assert not cluster.starved(streams, endings=70, large=large)
    assert cluster.reason("large") == "Running"


def test_a_gang_that_never_fits_lets_no_other_queue_s_drain_pass_that_of_its_own():
    parent = limited("parent", guarantee=4, x={"capability": 4}, y={"capability": 4})
    children = limited("a", "parent", y={"guarantee": 2}, **FIFO), limited("c", "parent", guarantee=4)
    cluster = Streams("xxyyx", [parent, *children, limited("b")])
    assert not cluster.starved([job("b")], endings=70, hopeless=job("a", 2, 4), large=job("a", gpu=4))


@pytest.mark.parametrize("others", [[], [limited("other", guarantee=1)]], ids=["alone", "beside a total"])
def test_a_guarantee_in_a_flavor_is_part_of_a_parent_s_capability(others):
    cluster = Streams("xxyy", [*family(capability=8), limited("owner", "parent", x={"guarantee": 2}), *others])
    cluster.run(large=job("a", 2, 4), first=job("a", gpu=4, flavors="y"), second=job("b", gpu=4, flavors="y"))
    cluster.run(covered=job("owner", gpu=2, flavors="x"))
    reasons = list(map(cluster.reason, ("large", "first", "second", "covered")))
    assert reasons == ["NeverFits", "Running", "OverCapability", "Running"]


def test_a_guarantee_in_one_flavor_buys_nothing_in_another():
    cluster = Streams("xxxy", [limited("owner", guarantee=8), limited("a", y={"guarantee": 2})])
    cluster.run(**{f"a{number}": job("a", gpu=2, flavors="x") for number in range(6)})
    assert len(cluster.nodes_of) == 3


def test_a_sibling_s_guarantee_in_a_flavor_keeps_no_queue_from_its_own():
    queues = limited("parent"), limited("owner", "parent", guarantee=2), limited("b", "parent", x={"guarantee": 1})
    cluster = Streams("xx", [*queues, limited("a", priority=1)])
    cluster.run(b=job("b"), a1=job("a", gpu=3), a2=job("a", gpu=2), large=job("a", gpu=4), covered=job("owner", gpu=2))
    assert cluster.reason("covered") == "Running"


def test_a_gang_that_no_node_could_take_earmarks_no_user_s_limit():
    cluster = Streams("xxxx", [limited("a", user=8)]).run(first=job("a"), large=job("a", gpu=8))
    cluster.world.wait(2000)
    assert list(map(cluster.run(small=job("a")).reason, ("large", "small"))) == ["NeverFits", "Running"]


def test_a_gang_is_told_that_it_never_fits_a_capability_though_its_user_is_at_a_limit():
    cluster = Streams("xxxx", [limited("a", user=10, capability=6)]).run(first=job("a", gpu=4), large=job("a", 2, 4))
    assert cluster.reason("large") == "NeverFits"


def test_an_earmark_is_kept_while_the_gang_drains_and_leaves_others_the_rest_of_the_capability():
    cluster = Streams("xxxxy", [limited("a", capability=10), limited("b")])
    cluster.run(first=job("a", gpu=4, flavors="y"), other=job("b", 4, 3), large=job("a", 2, 4, flavors="x"))
    assert cluster.reason("large") == "OverCapability"
    cluster.end("first")
    cluster.run(more=job("a", gpu=3, flavors="y"), less=job("a", gpu=2, flavors="y"))
    assert list(map(cluster.reason, ("large", "more", "less"))) == ["NoRoom", "BehindInQueue", "Running"]


def test_a_gang_whose_nodes_services_have_earmarks_no_capability():
    cluster = Streams("xxx", [limited("a", capability=8), limited("b")])
    cluster.run(service=job("b", 2, 3, is_service=True), first=job("a"), large=job("a", 2, 4), small=job("a"))
    assert cluster.reason("small") == "Running"


def random_queues(random):
    parents = random.choice([{}, {"a": "p", "b": "p"}, {"p": "top", "a": "p", "b": "top", "c": "p"}])

    def sometimes(**choices):
        return {field: random.choice(values) for field, values in choices.items() if random.random() < 0.25}

    for name in sorted({"a", "b", "c", *parents.values()}):
        promised = {"guarantee": [2]} if name == "c" else {}
        flavors = {each: sometimes(capability=[4, 6], **promised) for each in "xy"}
        terms = sometimes(capability=[6, 8, 12], user=[6, 10], ordering=["StrictFIFO"], **promised)
        yield limited(name, parents.get(name), **flavors, **terms)


def assert_within_limits(cluster, queues):
    specs, used = {each["metadata"]["name"]: each["spec"] for each in queues}, Counter()
    for name, nodes in cluster.nodes_of.items():
        each, queue = cluster.jobs[name], cluster.jobs[name]["queue"]
        flavors = [cluster.world.objects["Node", node]["metadata"]["labels"]["model"] for node in nodes]
        while queue:
            for part in (*flavors, *["all", each.get("user", "ann")] * len(nodes)):
                used[queue, part] += each["gpu"]
            queue = specs[queue].get("parent")
    for queue, spec in specs.items():
        parts = {"all": spec, "ann": spec.get("perUser", {}), "bob": spec.get("perUser", {})}
        for part, terms in (parts | {each["name"]: each for each in spec.get("flavors", ())}).items():
            assert used[queue, part] <= terms.get("capability", {}).get(GPU, 99)


def check_random_streams(seed):
    random = Random(seed)

    def random_job(queues, sizes, gpus):
        choices = {"user": ["ann", "ann", "bob"], "flavors": ["", "", "x", "yx"], "surplus": [0, 0, 0, 2]}
        options = {name: random.choice(values) for name, values in choices.items()}
        return job(*map(random.choice, (queues, sizes, gpus)), **options)

    queues = list(random_queues(random))
    cluster = Streams(random.choice(["xxyy", "xxxyy"]), queues)
    streams = [random_job("ab", [1], [1, 1, 2]) for _ in range(random.randint(1, 3))]
    large = {f"large{number}": random_job("abc", [1, 2], [2, 3, 4]) for number in range(random.randint(1, 2))}
    assert not cluster.starved(streams, endings=200, check=lambda: assert_within_limits(cluster, queues), **large)


@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("seed", range(examples(10)))
def test_random_streams_starve_nobody(seed):
    check_random_streams(seed)


@pytest.mark.long
@pytest.mark.usefixtures("any_length")
@pytest.mark.parametrize("seed", range(10, 150))
def test_many_random_streams_starve_nobody(seed):
    check_random_streams(seed)
