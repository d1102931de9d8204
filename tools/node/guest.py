"""The virtual machine: a cached Debian system that is never written to, and a disk with all that a run adds."""

import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path

from tools.node.host import WORK, bootstrap, cached, run

SEED = WORK / "seed"  # the guest has it as /node
TAP = "node0"
_FILES = Path(__file__).with_name("files")
_PACKAGES = (
    *("linux-image-cloud-amd64", "initramfs-tools", "kmod", "mount", "procps", "tini"),
    *("containerd", "runc", "containernetworking-plugins", "iptables", "conntrack", "iproute2"),
)
_INIT = "#!/bin/sh\nmount -o ro /dev/vdb /node && exec tini -- sh /node/start.sh\n"


def system() -> Path:
    """The folder with the kernel, the initrd and the root disk."""

    def make(folder: Path) -> None:
        bootstrap(archive := folder / "root.tar", *_PACKAGES)
        (root := folder / "root").mkdir()
        run("tar", "-xpf", archive, "-C", root)
        (root / "node").mkdir()
        (root / "sbin" / "init").write_text(_INIT)
        (root / "sbin" / "init").chmod(0o755)
        for name in ("vmlinuz", "initrd.img"):
            shutil.copy(root / name, folder / name)
        _make_disk(root, folder / "root.raw", "12G")
        shutil.rmtree(root)
        archive.unlink()

    return cached("system", (_PACKAGES, _INIT), make)


def has_kvm() -> bool:
    """A /dev/kvm without the processor's help runs only guests that were built for it."""
    return os.access("/dev/kvm", os.W_OK) and bool(re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text()))


def qemu_command(files: Iterable[Path]) -> list[str | Path]:
    """The guest gets these files too."""
    for file in (*_FILES.iterdir(), *files):
        shutil.copy(file, SEED)
    _make_disk(SEED, WORK / "seed.raw", "3G")
    shutil.rmtree(SEED)
    # An old processor is the quicker one to emulate: programs then avoid the wide vector instructions.
    processor = ["-accel", "kvm", "-cpu", "host"] if has_kvm() else ["-accel", "tcg,tb-size=1024", "-cpu", "Nehalem"]
    return [
        *("qemu-system-x86_64", "-nodefaults", "-display", "none", "-no-reboot", *processor, "-smp", "2", "-m", "4096"),
        *("-kernel", system() / "vmlinuz", "-initrd", system() / "initrd.img"),
        *("-append", "root=/dev/vda rw console=hvc0 net.ifnames=0 mitigations=off panic=-1 quiet"),
        *("-drive", f"file={system() / 'root.raw'},format=raw,if=virtio,snapshot=on"),
        *("-drive", f"file={WORK / 'seed.raw'},format=raw,if=virtio,readonly=on"),
        *("-netdev", f"tap,id=net,ifname={TAP},script=no,downscript=no", "-device", "virtio-net-pci,netdev=net"),
        *("-chardev", "stdio,id=log,signal=off", "-device", "virtio-serial-pci", "-device", "virtconsole,chardev=log"),
        *("-device", "virtio-rng-pci"),
    ]


def _make_disk(folder: Path, disk: Path, size: str) -> None:
    run("mke2fs", "-q", "-t", "ext4", "-O", "^has_journal", "-d", folder, disk, size)
