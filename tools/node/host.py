"""Folders, programs and progress on the machine that hosts the node."""

import contextlib
import hashlib
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import platformdirs

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "node"


def run(*command: str | Path) -> str:
    """Its output is shown only if it fails."""
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}Failed: {' '.join(map(str, command))}")
    return done.stdout.strip()


def cached(name: str, recipe: object, make: Callable[[Path], None]) -> Path:
    """A folder that `make` fills, once for each recipe."""
    cache = platformdirs.user_cache_path("abreast") / "node"
    folder = cache / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:12]}"
    if not folder.exists():
        for outdated in cache.glob(f"{name}-*"):
            shutil.rmtree(outdated)
        (partial := folder.with_suffix(".partial")).mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


def bootstrap(archive: Path, *packages: str) -> None:
    """A small Debian 13 with these packages, as a tar archive."""
    unwanted = [f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("doc", "info", "locale", "man")]
    # In a mount namespace, so that an interrupted run leaves nothing mounted.
    flags = ["--variant=essential", f"--include={','.join(packages)}", *unwanted]
    run("unshare", "--mount", "mmdebstrap", *flags, "trixie", archive)


@contextlib.contextmanager
def stage(what: str) -> Iterator[None]:
    print(f"{what}...", flush=True)
    started = time.monotonic()
    yield
    print(f"  {time.monotonic() - started:.0f} s", flush=True)
