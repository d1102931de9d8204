"""Speeds up start-up by importing only the asyncio half of the Kubernetes client library."""

import importlib.util
import sys


def skip_the_blocking_client() -> None:
    """Register the `kubernetes` package without running its `__init__`.

    Otherwise `import kubernetes.aio` first loads the whole blocking client, a sixth of a command's start-up time.
    """
    if "kubernetes" not in sys.modules and (spec := importlib.util.find_spec("kubernetes")):
        sys.modules["kubernetes"] = importlib.util.module_from_spec(spec)
