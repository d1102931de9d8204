"""Runs kubectl against one named cluster."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from abreast.api.objects import Raw
from abreast.kube.errors import SetupError


class KubectlError(SetupError):
    pass


@dataclass(frozen=True)
class Kubectl:
    program: Path
    kubeconfig: Path
    cache: Path  # instead of ~/.kube/cache

    def __call__(self, *arguments: str | Path, stdin: str = "") -> str:
        command = [self.program, f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.cache}", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
        if done.returncode:
            raise KubectlError(f"kubectl {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout

    def apply(self, objects: list[Raw], *arguments: str) -> str:
        listed = {"apiVersion": "v1", "kind": "List", "items": objects}
        return self("apply", "-f", "-", *arguments, stdin=json.dumps(listed))

    def get(self, *arguments: str) -> Raw:
        found: Raw = json.loads(self("get", *arguments, "-o", "json"))
        return found

    def succeeds(self, *arguments: str, stdin: str = "") -> bool:
        try:
            self(*arguments, stdin=stdin)
        except KubectlError:
            return False
        return True
