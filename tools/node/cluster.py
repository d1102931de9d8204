"""Runs the cluster, and a command against it. It must have a network namespace of its own.

Usage: python -m tools.node.cluster BINARIES COMMAND...
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from abreast.api import names
from abreast.kube.errors import SetupError
from abreast.sandbox.chart import CHART, helm_program
from abreast.sandbox.control_plane import SERVICES, ControlPlane
from abreast.sandbox.processes import Processes, is_listening
from abreast.sandbox.sandbox import admits_members
from tools.node import guest
from tools.node.host import WORK, run, stage
from tools.node.images import IMAGE

# The guest's side of these is in files/.
_HOST, _GUEST, _PODS = "10.250.0.1", "10.250.0.2", "10.244.0.0/24"
_NODE = "node-1"
_PATIENCE = 900


def _make_network() -> None:
    """It has no way out. The guest's kube-proxy serves the Services, to the API server too."""
    for command in (
        "link set lo up",
        f"tuntap add {guest.TAP} mode tap",
        f"address add {_HOST}/24 dev {guest.TAP}",
        f"link set {guest.TAP} up",
        *(f"route add {each} via {_GUEST}" for each in (_PODS, SERVICES)),
    ):
        run("ip", *command.split())


def _start(plane: ControlPlane, binaries: Path) -> None:
    kubeconfigs = [plane.add_user(f"system:node:{_NODE}", "system:nodes"), plane.add_user("system:kube-proxy", "")]
    plane.processes.start("node", guest.qemu_command([binaries / "kubelet", binaries / "kube-proxy", *kubeconfigs]))
    plane.start_api_server(
        "--authorization-mode=Node",
        "--enable-admission-plugins=NodeRestriction",
        "--endpoint-reconciler-type=lease",
        "--kubelet-preferred-address-types=InternalIP",
        "--allow-privileged",
    )
    plane.start_controllers(
        "--controllers=*",
        f"--root-ca-file={plane.authority}",
        f"--service-account-private-key-file={plane.signing_key}",
        "--node-monitor-grace-period=10m",  # a busy emulated kubelet misses its heartbeats
    )
    plane.start_scheduler()
    is_ready = ("wait", "--for=condition=Ready", f"node/{_NODE}", "--timeout=5s")
    plane.processes.wait_for("the node", lambda: plane.kubectl.succeeds(*is_ready), _PATIENCE, pause=2)
    plane.processes.wait_for("kube-proxy", lambda: is_listening(443, str(SERVICES[1])), pause=1)


def _install(plane: ControlPlane) -> None:
    repository, tag = IMAGE.split(":")
    run(
        *(helm_program(), "install", "abreast", CHART, f"--kubeconfig={plane.kubectl.kubeconfig}"),
        *(f"--namespace={names.HOME}", "--create-namespace"),
        f"--set=image.repository={repository},image.tag={tag},image.pullPolicy=Never,replicas=1",
    )

    def is_up() -> bool:
        for pod in plane.kubectl.get("pods", "-n", names.HOME)["items"]:
            if any(each["restartCount"] for each in pod["status"].get("containerStatuses", ())):
                log = plane.kubectl("logs", "--previous", "-n", names.HOME, pod["metadata"]["name"])
                raise SetupError(f"the operator has crashed:\n{log}")
        return admits_members(plane.kubectl)

    plane.processes.wait_for("the operator's webhook", is_up, _PATIENCE, pause=2)


def main(binaries: Path, command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    tempfile.tempdir = str(WORK)
    _make_network()
    processes = Processes()
    plane = ControlPlane(processes, binaries, _HOST)
    try:
        with stage(f"Booting the node, {'with KVM' if guest.has_kvm() else 'emulated since there is no KVM'}"):
            _start(plane, binaries)
        with stage("Installing the chart"):
            _install(plane)
        shutil.copy(plane.kubectl.kubeconfig, kubeconfig := WORK / "kubeconfig")
        path = os.pathsep.join(map(str, (binaries, helm_program().parent, os.environ["PATH"])))
        return subprocess.call(command, env=os.environ | {"KUBECONFIG": str(kubeconfig), "PATH": path})
    except SetupError as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    finally:
        for log in processes.folder.glob("*.log"):
            shutil.copy(log, WORK)
        processes.close()
        (WORK / "seed.raw").unlink(missing_ok=True)
        print(f"The node has stopped. Its log and the control plane's are in {WORK}")


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
