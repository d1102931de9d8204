"""Builds all that the node needs, and runs a command against the cluster: python -m tools.node COMMAND..."""

import os
import platform
import shutil
import signal
import subprocess
import sys

from abreast.sandbox.binaries import find_binaries
from abreast.sandbox.chart import helm_program
from tools.node import guest, images
from tools.node.host import WORK, stage

_PACKAGES = {
    "buildah": "buildah",
    "ip": "iproute2",
    "mke2fs": "e2fsprogs",
    "mmdebstrap": "mmdebstrap",
    "qemu-system-x86_64": "qemu-system-x86",
    "unshare": "util-linux",
}


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    needs = ["root"] * (os.geteuid() != 0) + ["an x86-64 machine"] * (platform.machine() != "x86_64")
    if missing := [package for program, package in _PACKAGES.items() if not shutil.which(program)]:
        needs.append(f"Debian's packages (apt-get install --no-install-recommends {' '.join(missing)})")
    if needs:
        sys.exit(f"The node needs {' and '.join(needs)}.")

    # Whatever is downloaded must be here before the network is left behind.
    binaries, _ = find_binaries(), helm_program()
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir(parents=True)
    with stage("Preparing the node's system"):
        guest.system()
    with stage("Building the images"):
        images.build(guest.SEED / "images")
    # If we die so does the first process of the PID namespace, and the kernel then kills all the others in it.
    alone = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    cluster = subprocess.Popen([*alone, sys.executable, "-m", "tools.node.cluster", binaries, *command])
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the cluster too, which saves its logs
    sys.exit(cluster.wait())


main(sys.argv[1:])
