"""Runs child processes that never outlive this process, even if it is killed."""

import contextlib
import itertools
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from abreast.kube.errors import SetupError

# This script leads the children's process group. Its standard input closes when this process ends, however that
# happens, and it then kills the group and removes the folder.
_JANITOR = "trap '' TERM; read _; kill -TERM 0; sleep 1; rm -rf -- \"$0\"; kill -KILL 0"

# These are below Linux's ephemeral ports. Each is handed out once, in random order so that two sandboxes rarely clash.
_candidate_ports = iter(random.SystemRandom().sample(range(11_000, 30_000), 1000))


class Processes:
    """The sandbox's child processes.

    They have their own process group, so Ctrl-C reaches only this process, which then stops them in order.
    """

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="abreast-sandbox-"))
        self._janitor = subprocess.Popen(
            ["sh", "-c", _JANITOR, self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def start(self, name: str, command: Sequence[str | Path]) -> None:
        with self.log(name).open("ab") as log:
            self.running[name] = subprocess.Popen(
                command,
                env=os.environ | {"TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=self._janitor.pid,
            )

    def stop(self, name: str, *, gently: bool = False) -> None:
        process = self.running.pop(name)
        if gently:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
        process.kill()
        process.wait()

    def check(self, *, but: str = "") -> None:
        for name, process in self.running.items():
            if name != but and process.poll() is not None:
                last = self.log(name).read_text(errors="replace").strip().rpartition("\n")[2]
                raise SetupError(f"the sandbox's {name} ended with status {process.returncode}: {last}")

    def wait_for(self, what: str, is_done: Callable[[], object], seconds: float = 120, pause: float = 0.1) -> None:
        deadline = time.monotonic() + seconds
        while not is_done():
            self.check()
            if time.monotonic() > deadline:
                raise SetupError(f"gave up waiting for {what} after {seconds:.0f}s")
            time.sleep(pause)

    def close(self) -> None:
        for name in reversed(list(self.running)):
            self.stop(name)
        shutil.rmtree(self.folder, ignore_errors=True)
        self._janitor.kill()
        self._janitor.communicate()


def free_ports(count: int) -> list[int]:
    """Return free ports outside the ephemeral range, where an outgoing connection could take one before it is used."""
    found = list(itertools.islice(filter(_can_listen_on, _candidate_ports), count))
    if len(found) < count:
        raise SetupError("no loopback port is free")
    return found


def _can_listen_on(port: int) -> bool:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return False
    return True


def is_listening(port: int, address: str = "127.0.0.1") -> bool:
    with socket.socket() as probe:
        probe.settimeout(2)
        return probe.connect_ex((address, port)) == 0
