from pathlib import Path

import pytest
from hypothesis import settings

from abreast.sandbox.binaries import DEFAULT_VERSION

# The same examples on every run, and no limit on their time.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, report_multiple_bugs=False
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--kubernetes-version", default=DEFAULT_VERSION, help="The sandbox's.")
    parser.addoption(
        "--kubeconfig",
        type=Path,
        help="Run the any_cluster tests on this cluster, where Abreast is installed, and not on a sandbox.",
    )


def pytest_generate_tests(metafunc):
    has = metafunc.definition.get_closest_marker
    if has("both_ways") and not has("gates_only"):
        metafunc.parametrize("way", ["gates", pytest.param("direct", marks=[pytest.mark.long] * bool(has("slow")))])


@pytest.fixture
def way():
    return "gates"
