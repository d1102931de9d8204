"""What a dump keeps, and which files are read as one."""

import gzip
from datetime import timedelta
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from abreast.cli import main
from abreast.inquiry.scrub import scrubber
from tests.builders import gang
from tests.devices import claim_template, device_class, gpus, own, request, resource_slice
from tests.e2e.random_cases import Case, shared_objects
from tests.unit.world import World


def test_a_dump_is_read_as_of_the_day_on_which_it_was_taken(world, abreast):
    tomorrow = world.now.date() + timedelta(days=1)
    assert "which is after today" in abreast("usage", "--since", tomorrow, status=2)


def test_scrubbing_keeps_all_that_the_planner_reads():
    """On the random cases that are compared with kube-scheduler."""
    compared = set()
    for seed in range(60):
        whole, scrubbed = World(), World()
        whole.add(*(body for body in (*shared_objects(), *Case(seed).objects) if body["kind"] in whole.kinds))
        for (kind, _), body in whole.objects.items():
            scrubbed.store(kind).put(scrubber(kind, [])(body))
        for kind in {kind for kind, _ in whole.objects}:
            assert scrubbed.store(kind).records == whole.store(kind).records
            compared |= {kind} if whole.store(kind).records else set()
    assert compared >= {"Pod", "Node", "PersistentVolume", "PersistentVolumeClaim", "StorageClass", "CSINode"}


def test_a_dump_in_the_first_format_is_still_read():
    dump = Path(__file__).with_name("dump-1.json")
    result = CliRunner().invoke(main, ["why", "beta", "--from", str(dump)], catch_exceptions=False)
    assert "add 2 more nodes like node-1" in result.output


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a file that"),
        (b'{"kind": "AbreastDump", "format": 2}', "has the format 2"),
        (b'{"kind": "AbreastDump", "format": 1}', "is damaged"),
        (gzip.compress(b"{}", mtime=0)[:-5], "can't read"),
    ],
)
def test_a_wrong_dump_gives_one_line(tmp_path, content, cause):
    (tmp_path / "dump").write_bytes(content)
    result = CliRunner().invoke(main, ["why", "a", "--from", str(tmp_path / "dump")], catch_exceptions=False)
    assert (result.exit_code, cause in result.output, result.output.count("\n")) == (1, True, 1)


def test_a_dump_keeps_what_decides_about_devices_and_no_drivers_settings(world, abreast):
    secret = [{"opaque": {"driver": "gpu.example.com", "parameters": {"token": "secret"}}}]
    world.add_nodes(1)
    world.add(device_class(config=secret), resource_slice("n1", gpus(4)))
    world.add(claim_template("low", request(2, "device.attributes['gpu.example.com'].index < 3"), config=secret))
    assert "secret" not in str([scrubber(kind, [])(body) for (kind, _), body in world.objects.items()])

    def plan(size, status):
        manifests = yaml.safe_dump_all(
            {"apiVersion": "v1" if each["kind"] == "Pod" else "abreast.dev/v1alpha1"} | each
            for each in gang("a", size, resourceClaims=own("low"))
        )
        return abreast("plan", "-f", "-", stdin=manifests, status=status)

    assert "would start now" in plan(1, 0)
    assert "lacks free devices for the claim template low" in plan(2, 1)
