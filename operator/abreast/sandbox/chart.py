"""Runs Helm on the chart."""

import json
import subprocess
from pathlib import Path

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.binaries import fetch
from abreast.sandbox.manifests import shipped

CHART = shipped("chart")


def helm_program() -> Path:
    return fetch("helm-4.2.0", ["kubernetes-helm=4.2.0"]) / "helm"


def render(values: Raw, *flags: str) -> str:
    command = [str(helm_program()), "template", "abreast", str(CHART), f"--namespace={names.HOME}", "--values=-"]
    done = subprocess.run(
        [*command, *flags, "--kubeconfig=/dev/null", "--no-hooks"],
        input=json.dumps(values),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise ValueError(done.stderr)
    return done.stdout
