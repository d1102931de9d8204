import signal
from pathlib import Path

import pytest
from hypothesis import settings

from abreast.app.memory import tune_collector
from abreast.sandbox.binaries import DEFAULT_VERSION

# The same examples on every run, and no limit on their time.
settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=200, report_multiple_bugs=False
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=20)


def pytest_configure(config):
    settings.load_profile("quick" if config.getoption("quick") else "seeded")
    tune_collector()
    # A shell's background job ignores SIGINT, and so would the commands that tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        items[:] = [each for each in items if not each.get_closest_marker("heavy")]


def pytest_addoption(parser):
    parser.addoption(
        "--quick",
        action="store_true",
        help="Try a tenth of the random examples, and leave out the heavy tests and the repeats under direct binding.",
    )
    parser.addoption(
        "--sandbox",
        choices=("shared", "own"),
        help="Run only the end-to-end tests that share one sandbox, or only the others.",
    )
    parser.addoption("--kubernetes-version", default=DEFAULT_VERSION, help="The sandbox's.")
    parser.addoption(
        "--kubeconfig",
        type=Path,
        help="Run the any_cluster tests on this cluster, where Abreast is installed, and not on a sandbox.",
    )


def pytest_generate_tests(metafunc):
    has = metafunc.definition.get_closest_marker
    if has("both_ways") and not has("gates_only"):
        marks = [pytest.mark.heavy, *[pytest.mark.long] * bool(has("slow"))]
        metafunc.parametrize("way", ["gates", pytest.param("direct", marks=marks)])


@pytest.fixture
def way():
    return "gates"
