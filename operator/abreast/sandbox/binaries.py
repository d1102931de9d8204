"""Finds the control plane's programs, and fetches them from conda-forge the first time."""

import os
import shutil
import sys
from pathlib import Path

from abreast.kube.errors import SetupError

DEFAULT_VERSION = "1.34.3"
BINARIES_VARIABLE = "ABREAST_SANDBOX_BINARIES"
_PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def find_binaries(version: str = DEFAULT_VERSION, folder: Path | None = None) -> Path:
    """Return the binaries' folder: `folder`, else the one that BINARIES_VARIABLE names, else the user's cache."""
    if folder is None and os.environ.get(BINARIES_VARIABLE):
        folder = Path(os.environ[BINARIES_VARIABLE])
    if folder is None and not version.replace(".", "").isdecimal():
        raise SetupError(f"{version!r} is not a Kubernetes version, such as {DEFAULT_VERSION}")
    try:
        packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
        folder = folder or fetch(f"kubernetes-{version}", packages)
    except SetupError as error:
        raise SetupError(
            f"{error}; or put {', '.join(_PROGRAMS)} in a folder and name it in {BINARIES_VARIABLE}"
        ) from error
    if missing := [name for name in _PROGRAMS if not os.access(folder / name, os.X_OK)]:
        raise SetupError(f"{folder} lacks the programs {', '.join(missing)}")
    return folder.absolute()


def fetch(name: str, packages: list[str]) -> Path:
    """Install the conda packages into the user's cache unless they are there already, and return their bin folder."""
    import asyncio

    import filelock
    import platformdirs

    cache = platformdirs.user_cache_path("abreast")
    prefix = cache / name
    complete = prefix / "complete"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cache / "lock"):
            if not complete.exists():
                print(f"Fetching {name} from conda-forge into {prefix}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(packages, prefix, cache))
                complete.touch()
    except Exception as error:  # rattler's exceptions have no common base class
        raise SetupError(f"can't fetch {name} from conda-forge ({str(error)[:300]})") from error
    return prefix / "bin"


async def _install(packages: list[str], prefix: Path, cache: Path) -> None:
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)
