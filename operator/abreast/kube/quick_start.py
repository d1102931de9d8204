"""Imports only the half of the client that we use."""

import importlib.util
import sys


def skip_the_blocking_client() -> None:
    """`import kubernetes.aio` would first load all of the blocking client, a sixth of a command's start."""
    if "kubernetes" not in sys.modules and (spec := importlib.util.find_spec("kubernetes")):
        sys.modules["kubernetes"] = importlib.util.module_from_spec(spec)
