"""Assembles the sandbox: the control plane, the simulated kubelets, and Abreast installed from deploy/."""

import json
import sys
import urllib.request
from pathlib import Path
from typing import Self

import yaml

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.control_plane import ControlPlane
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.manifests import shipped
from abreast.sandbox.processes import Processes, free_ports


class Sandbox:
    def __init__(self, binaries: Path, config: Raw | None = None, manifests: str | None = None) -> None:
        """`manifests` is YAML to install in place of deploy/."""
        self._config, self._manifests = config or {}, manifests
        self.processes = Processes()
        self.control_plane = ControlPlane(self.processes, binaries)
        self.kubectl = self.control_plane.kubectl
        self.webhook_port, self._metrics_port, self.http_port = free_ports(3)

    def __enter__(self) -> Self:
        try:
            self.control_plane.start_api_server()
            self._install()  # first, so that the garbage collector knows Abreast's CRDs when it starts
            self.control_plane.start_kubelets(self._metrics_port)
            self.control_plane.start_controllers()
            self.control_plane.start_scheduler()
            self.operator_kubeconfig = self.control_plane.write_kubeconfig("operator", self.new_token(), names.HOME)
            self.start_operator()
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def new_token(self) -> str:
        return self.kubectl("create", "token", "abreast", "-n", names.HOME, "--duration=8760h").strip()

    def start_operator(self, config: Raw | None = None) -> None:
        """Start the operator, and wait until its webhook admits gang pods."""
        webhook = {"address": "127.0.0.1", "port": self.webhook_port, "hosts": ["127.0.0.1"]}
        file = self.processes.folder / "config.yaml"
        file.write_text(yaml.safe_dump({"webhook": webhook} | self._config | (config or {})))
        flags = [
            f"--kubeconfig={self.operator_kubeconfig}",
            f"--config={file}",
            f"--http-port={self.http_port}",
        ]
        self.processes.start("operator", [sys.executable, "-m", "abreast", "run", "--verbose", *flags])
        self.processes.wait_for("the operator", lambda: self.operator_page("readyz"))
        self.processes.wait_for("the webhook", lambda: admits_members(self.kubectl))

    def operator_page(self, name: str) -> str | None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.http_port}/{name}", timeout=5) as response:
                return str(response.read().decode())
        except OSError:
            return None

    def _install(self) -> None:
        """Apply deploy/, adapted to an operator that runs as a local process, so that the webhook is called by URL."""
        objects = yaml.load_all(self._manifests or self.kubectl("kustomize", shipped("deploy")), yaml.CSafeLoader)
        kept = [
            each for each in objects if each and each["kind"] not in ("Deployment", "Service", "PodDisruptionBudget")
        ]
        for each in (each for each in kept if each["kind"] == "ConfigMap"):
            each["data"] = {"config.yaml": yaml.safe_dump(self._config)}  # for `abreast why` and the like
        for webhook in (hook for each in kept for hook in each.get("webhooks", ())):
            path = webhook["clientConfig"]["service"]["path"]
            webhook["clientConfig"] = {"url": f"https://127.0.0.1:{self.webhook_port}{path}"}
        self.kubectl.apply(kept)
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")


def admits_members(kubectl: Kubectl) -> bool:
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": "probe", "labels": {names.GROUP_LABEL: "probe"}},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    }
    return kubectl.succeeds("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod))
