import contextlib
import shutil
import signal
from pathlib import Path

import pytest

from abreast.sandbox.binaries import find_binaries
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.sandbox import Sandbox, admits_members
from tests.e2e.api import eventually
from tests.e2e.cluster import Cluster
from tests.e2e.tripwire import Tripwire

# Short pauses, so that no test waits for long. The tests of the commands run with the defaults.
QUICK = {
    "timing": {"repairAfterSeconds": 1, "backoffSeconds": 0.5, "unwatchedOwnerSeconds": 2},
    "reclaim": {
        "nodeSelector": {"oversell": "yes"},
        "poolLabel": "pool",
        "pollSeconds": 0.5,
        "peakWindowSeconds": 2,
        "staleAfterSeconds": 4,
        "cpuGraceSeconds": 3,
        "memoryGraceSeconds": 1,
    },
}


def pytest_collection_modifyitems(config, items):
    here = Path(__file__).parent
    if config.getoption("kubeconfig"):
        unfit = [item for item in items if here in item.path.parents and not item.get_closest_marker("any_cluster")]
        config.hook.pytest_deselected(items=unfit)
        items[:] = [item for item in items if item not in unfit]
    # Tests that start a control plane of their own go first, so that only one runs at a time.
    items.sort(key=lambda item: "kubectl" in item.fixturenames)


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(find_binaries(), QUICK) as started:
        yield started


@pytest.fixture(scope="session")
def kubectl(request, tmp_path_factory):
    kubeconfig = request.config.getoption("kubeconfig")
    if kubeconfig is None:
        return request.getfixturevalue("sandbox").kubectl
    program = shutil.which("kubectl") or find_binaries() / "kubectl"
    kubectl = Kubectl(Path(program), kubeconfig, tmp_path_factory.mktemp("kubectl"))
    eventually(lambda: admits_members(kubectl))  # a Service reaches a ready pod only after a moment
    return kubectl


@pytest.fixture
def cluster(request, kubectl):
    cluster = Cluster(kubectl)
    if request.config.getoption("kubeconfig"):
        yield cluster
        cluster.clean_up()
        cluster.delete("Namespace", cluster.namespace)
        return
    processes = request.getfixturevalue("sandbox").processes
    start = processes.log("operator").stat().st_size
    yield cluster
    cluster.clean_up()
    log = processes.log("operator").read_bytes()[start:].decode()
    print(log)
    processes.check()
    assert "Traceback" not in log
    assert "cannot " not in log.partition("system:serviceaccount:abreast-system")[2], "a right is missing"


class Process:
    """One of the sandbox's processes, which is running again when the test ends."""

    def __init__(self, processes, name, start):
        self._processes, self._name, self.start = processes, name, start

    def kill(self):
        self._processes.stop(self._name)

    def stop(self):
        self._processes.stop(self._name, gently=True)

    @contextlib.contextmanager
    def frozen(self):
        process = self._processes.running[self._name]
        process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            process.send_signal(signal.SIGCONT)

    def restore(self):
        if self._name not in self._processes.running:
            self.start()


@pytest.fixture
def operator(sandbox, cluster):
    process = Process(sandbox.processes, "operator", sandbox.start_operator)
    yield process
    process.restore()


@pytest.fixture
def scheduler(sandbox, cluster):
    process = Process(sandbox.processes, "kube-scheduler", sandbox.control_plane.start_scheduler)
    yield process
    process.restore()


@pytest.fixture
def tripwire(cluster, tmp_path):
    wires = []

    def arm(*prefixes):
        wires.append(Tripwire(cluster, tmp_path, *prefixes))
        return wires[-1]

    yield arm
    for wire in wires:
        wire.allow()
        cluster.delete("ValidatingWebhookConfiguration", cluster.namespace)
        wire.close()
