"""The node's images: Abreast's, from the Dockerfile, and those that the tests run."""

import shutil
import ssl
import subprocess
from collections.abc import Callable
from pathlib import Path

from tools.node.host import ROOT, WORK, bootstrap, cached, run

IMAGE = "abreast:e2e"
_PYTHON, _BUSYBOX = "python:3.13-slim", "busybox:1.37"
_PAUSE = "pause:e2e"  # containerd.toml names it
# A store of our own, and ways that need neither a container runtime nor the kernel's help.
_BUILDAH = ["buildah", f"--root={WORK / 'store'}", f"--runroot={WORK / 'store-state'}", "--storage-driver=vfs"]


def build(archives: Path) -> None:
    archives.mkdir(parents=True)
    _obtain(_PYTHON, _python_stand_in)
    _obtain(_BUSYBOX, _busybox_stand_in)
    pause = run(*_BUILDAH, "from", "--pull-never", _BUSYBOX)
    _commit(pause, _PAUSE, '--cmd=sh -c "trap exit TERM; sleep 1000d & wait"')
    run(*_BUILDAH, "build", "--isolation=chroot", "--pull-never", f"--tag={IMAGE}", ROOT)
    for name in (_PAUSE, _BUSYBOX, _PYTHON, IMAGE):
        archive = archives / f"{name.partition(':')[0]}.tar"
        run(*_BUILDAH, "push", name, f"docker-archive:{archive}:{name}")
        print(f"  {name} has {archive.stat().st_size / 1e6:.0f} MB")
    shutil.rmtree(WORK / "store")


def _obtain(name: str, stand_in: Callable[[str], list[str]]) -> None:
    if subprocess.run([*_BUILDAH, "pull", "--retry=0", name], capture_output=True, check=False).returncode:
        print(f"  {name} can't be pulled, so A STAND-IN made of Debian's packages takes its place")
        container = run(*_BUILDAH, "from", "scratch")
        _commit(container, name, *stand_in(container))


def _commit(container: str, name: str, *settings: str) -> None:
    run(*_BUILDAH, "config", "--env=PATH=/usr/local/bin:/usr/bin:/bin", *settings, container)
    run(*_BUILDAH, "commit", "--rm", container, name)


def _python_stand_in(container: str) -> list[str]:
    """Fills the container, and returns its settings."""
    run(*_BUILDAH, "add", container, _python_system(), "/")
    # Where a proxy keeps the registry away, pip needs the host's trust in that proxy.
    authorities = "/etc/ssl/host.crt"
    run(*_BUILDAH, "copy", container, ssl.get_default_verify_paths().cafile, authorities)
    return [f"--env=PIP_CERT={authorities}"]


def _busybox_stand_in(container: str) -> list[str]:
    (programs := WORK / "busybox").mkdir()
    run("tar", "-xf", _python_system(), "-C", programs, "--strip-components=3", "./usr/bin/busybox")
    for name in run(programs / "busybox", "--list").split():
        if name != "busybox":
            (programs / name).symlink_to("busybox")
    run(*_BUILDAH, "copy", container, programs, "/bin")
    return []


def _python_system() -> Path:
    packages = ("python3-pip", "python3-venv", "python-is-python3", "libstdc++6", "busybox-static")
    return cached("python", packages, lambda folder: bootstrap(folder / "root.tar", *packages)) / "root.tar"
