"""The pages and their guard, through HTTP on loopback, on a cluster that is filled by hand."""

import asyncio
import html
import re
import socket
from datetime import timedelta

import aiohttp
import pytest
from yarl import URL

from abreast.api.objects import timestamp
from abreast.inquiry.answers import Arguments, answer
from abreast.inquiry.overview import overview
from abreast.kube.errors import SetupError
from abreast.ui import cluster_map, timeline
from abreast.ui.feed import Feed
from abreast.ui.pages import Pages
from abreast.ui.server import serving
from tests.builders import GPU, gang, pod, pod_group, queue
from tests.unit.world import what_if

PATHS = ("", "timeline", "queues", "gangs", "gangs/test/a", "nodes/n1")
MARKUP = "<script>alert('&')</script>\"><b>"


@pytest.fixture
def get(world):
    def fetch(*paths, reader="", status=200, method="GET", headers=None, port=0):
        cluster = what_if(world, reader)

        async def ask(command, arguments, warn):
            return answer(cluster, command, Arguments.model_validate(arguments))

        async def run():
            texts = []
            async with (
                serving(Pages(Feed(ask), "here", None, world.now), port) as address,
                aiohttp.ClientSession() as session,
            ):
                sent = {name: value.format(port=URL(address).port) for name, value in (headers or {}).items()}
                for path in paths:
                    async with session.request(method, URL(address).join(URL(path)), headers=sent) as response:
                        assert response.status == status, path
                        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
                        texts.append(await response.text())
            return "\n".join(texts)

        return asyncio.run(run())

    return fetch


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())


def add_gang(world, name, phase, **status):
    attempt = {"number": 1, "startedAt": timestamp(world.now), "newestMemberAt": timestamp(world.now)}
    spec = status.pop("spec", {})
    world.add(
        pod_group(name, 1, **spec)
        | {"status": status | {"phase": phase, "attempt": attempt | status.get("attempt", {})}}
    )


def after(world, hours):
    return timestamp(world.now + timedelta(hours=hours))


@pytest.mark.parametrize(
    ("path", "headers"),
    [
        ("/", {}),
        ("/guess/", {}),
        ("/%C3%A9/gangs", {}),
        ("/guess/static/page.js", {}),
        ("", {"Host": "example.com:{port}"}),
        ("", {"Host": "127.0.0.1:1"}),
        ("", {"Origin": "http://example.com"}),
        ("", {"Origin": "http://127.0.0.1:1"}),
        ("static/page.js", {"Origin": "null"}),
    ],
)
def test_a_request_without_the_token_or_from_another_host_or_origin_is_refused(get, path, headers):
    assert "Abreast</" not in get(path, headers=headers, status=403)


def test_it_answers_as_localhost_too_and_takes_no_writes(get):
    assert "Cluster" in get("", headers={"Host": "localhost:{port}", "Origin": "http://localhost:{port}"})
    assert get("gangs", method="POST", status=405)


def test_a_port_that_is_taken_is_named(get):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="already in use"):
        get("", port=taken.getsockname()[1])


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("", "The cluster has no nodes"),
        ("timeline", "There are no gangs"),
        ("gangs", "There are no gangs"),
        ("gangs/", "There are no gangs"),
        ("queues", "None has been used"),
        ("gangs/test/a", "there is no gang a in the namespace test"),
        ("nodes/n1", "No node of that name"),
    ],
)
def test_an_empty_cluster_says_so(get, path, said):
    assert said in words(get(path))


def test_users_text_and_the_urls_stay_text(world, get):
    world.add_nodes(1, gpu=8, labels={"example.com/rack": MARKUP})
    stop = {"at": timestamp(world.now), "reason": MARKUP, "message": MARKUP}
    add_gang(world, "a", "Waiting", message=MARKUP, user=MARKUP, stops=[stop], spec={"queue": MARKUP})
    query = dict.fromkeys(("q", "queue", "user", "page", "span", "resource"), MARKUP)

    pages = get(*PATHS, *(str(URL(path).with_query(query)) for path in PATHS))
    assert MARKUP in words(pages)
    assert "<script>" not in pages
    assert '"><b>' not in pages.replace('"><b>8', "")


def test_a_tenant_sees_no_name_of_another(world, get):
    world.add_nodes(2, gpu=8)
    world.add({"kind": "Namespace", "metadata": {"name": "secret"}}, queue("secret"), *gang("a", 2, gpu=8))
    theirs = [pod_group("secret-gang", 1, queue="secret"), pod("secret-pod", "secret-gang", gpu=8, nodeName="n1")]
    world.add(*(each | {"metadata": each["metadata"] | {"namespace": "secret"}} for each in theirs))
    spec = {"start": after(world, 1), "end": after(world, 2), "queues": ["secret"]}
    world.add({"kind": "NodeReservation", "metadata": {"name": "demo"}, "spec": spec, "status": {"nodes": ["n1"]}})

    assert all(name in get(*PATHS) for name in ("secret/secret-gang", "for secret"))
    assert "secret" not in get(*PATHS, reader="test")


def test_the_map_marks_lent_held_and_unavailable_room_and_orders_nodes_by_number(world):
    world.add_nodes(10, gpu=8)
    world.change("Node", "n2", spec={"unschedulable": True})
    add_gang(world, "small", "Running", attempt={"lentBy": ["uid"]})
    add_gang(world, "big", "Waiting", reservation=[{"requests": {GPU: 8}, "nodes": "n1"}])
    world.add(pod("small-0", "small", gpu=2, nodeName="n1"), pod("plain", gpu=1, nodeName="n1"))
    cluster = overview(what_if(world), None, None)

    (tiles,) = cluster_map.draw(cluster, {}).racks.values()
    assert [tile.node["name"] for tile in tiles] == [f"n{number}" for number in range(1, 11)]
    assert [part[:3] for part in tiles[0].bar] == [
        ("lent", 2, "test/small"),
        ("others", 1, ""),
        ("held", 5, "test/big"),
    ]
    assert cluster_map.draw(cluster, {"q": "Cordoned"}).totals == {"unavailable": 8}


def test_the_timeline_runs_from_a_start_or_an_estimate_to_the_limit(world):
    estimate = {"restsOn": "Limits", "waitsFor": "a"}
    add_gang(world, "a", "Running", attempt={"runningSince": after(world, -9)}, endsBy=after(world, 3))
    add_gang(world, "b", "Waiting", estimatedStart=after(world, 3), estimate=estimate, spec={"maxRuntimeSeconds": 5400})
    add_gang(world, "c", "Waiting", estimatedStart=after(world, 4.5), estimate=estimate)
    add_gang(world, "d", "Waiting")
    add_gang(world, "e", "Succeeded", attempt={"endedAt": after(world, 0)})

    chart = timeline.draw(overview(what_if(world), None, None), {})
    assert (chart.span, chart.unknown) == ("6h", 1)
    assert [each["bar"] for each in chart.gangs] == [(0, 60, False), (60, 20, False), (80, 20, True)]


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("", "130 gangs, page 1 of 2"),
        ("page=99", "130 gangs, page 2 of 2"),
        ("page=-1", "130 gangs, page 1 of 2"),
        ("q=+ANN+g12+", "5 gangs"),
        ("q=test/g129", "1 gang"),
        ("user=bob&phase=Waiting", "65 gangs"),
        ("queue=none", "No gang matches"),
    ],
)
def test_gangs_are_filtered_and_paged_by_the_url(world, get, query, said):
    for number in range(130):
        add_gang(world, f"g{number}", "Waiting", user="ann" if number % 2 else "bob")
    assert said in words(get(f"gangs?{query}"))


def test_the_time_limit_includes_an_extension(world, get):
    add_gang(world, "a", "Running", attempt={"extendedBySeconds": 3600}, spec={"maxRuntimeSeconds": 3600})
    assert "Time limit 2h" in words(get("gangs/test/a"))


def test_with_no_gang_the_timeline_reaches_to_the_reservations(world, get):
    spec = {"start": after(world, 48), "end": after(world, 50)}
    world.add({"kind": "NodeReservation", "metadata": {"name": "repair"}, "spec": spec})
    add_gang(world, "ended", "Succeeded", attempt={"endedAt": after(world, 0)})
    chart = timeline.draw(overview(what_if(world), None, None), {})
    assert (chart.span, bool(chart.reservations[0]["bar"])) == ("7d", True)
    assert "No gang runs or waits" in words(get("timeline"))


@pytest.mark.parametrize(("in_use", "is_shared"), [((0, 10), False), (range(11), True)])
def test_queues_in_use_get_the_colours_and_the_map_says_when_they_run_out(world, get, in_use, is_shared):
    world.add_nodes(2, gpu=8)
    world.add(*(queue(f"q{n:02}") | {"status": {"allocated": {GPU: str(int(n in in_use))}}} for n in range(11)))
    for number in in_use:
        add_gang(world, f"g{number}", "Running", spec={"queue": f"q{number:02}"})
        world.add(pod(f"g{number}-0", f"g{number}", gpu=1, nodeName=f"n{1 + number % 2}"))
    assert ("share a colour" in get("?q=in+use")) == is_shared
    assert "No node matches" not in get("?q=in+use")


def test_a_suspended_gang_that_fits_is_told_what_it_lacks(world, get):
    world.add_nodes(1, gpu=8)
    condition = {"type": "Scheduled", "status": "False", "reason": "Suspended", "message": ""}
    conditions = [condition | {"lastTransitionTime": after(world, 0)}]
    add_gang(world, "a", "Waiting", conditions=conditions, spec={"suspend": True})
    world.add(pod("a-0", "a", gpu=1))
    assert "It would start if it were in line" in get("gangs/test/a")
    assert "no estimated start" not in get("timeline")


@pytest.mark.parametrize(("asked", "meant"), [("a", "job-a"), ("job-trian", "job-train")])
def test_a_name_that_is_nearly_a_gangs_gets_a_hint(world, get, asked, meant):
    add_gang(world, meant, "Waiting")
    assert f"did you mean {meant}?" in get(f"gangs/test/{asked}")
