"""Assembles the sandbox: the control plane, the simulated kubelets, and Abreast installed from deploy/."""

import json
import signal
import sys
import urllib.request
from pathlib import Path
from typing import Self

import yaml

from abreast.api import names
from abreast.api.objects import Raw
from abreast.sandbox.chart import render
from abreast.sandbox.control_plane import ControlPlane
from abreast.sandbox.controllers.crds import definitions
from abreast.sandbox.controllers.webhook import probe
from abreast.sandbox.kubectl import Kubectl, KubectlError
from abreast.sandbox.manifests import shipped
from abreast.sandbox.processes import Processes, free_ports


class Sandbox:
    def __init__(
        self, binaries: Path, config: Raw | None = None, manifests: str | None = None, *, stand_ins: bool = False
    ) -> None:
        """`manifests` is YAML to install in place of deploy/. `stand_ins` adds other projects' kinds of workload."""
        self._config, self._manifests, self._stand_ins = config or {}, manifests, stand_ins
        self.processes = Processes()
        self._config_file = self.processes.folder / "config.yaml"
        self.control_plane = ControlPlane(self.processes, binaries)
        self.kubectl = self.control_plane.kubectl
        self.webhook_port, self._metrics_port, self.http_port = free_ports(3)

    def __enter__(self) -> Self:
        try:
            self.control_plane.start_api_server()
            self._install()  # first, so that the garbage collector knows the CRDs when it starts
            self.control_plane.start_kubelets(self._metrics_port)
            self.control_plane.start_controllers()
            self.control_plane.start_scheduler()
            if self._stand_ins:
                self.start_stand_ins()
            self.operator_kubeconfig = self.control_plane.write_kubeconfig("operator", self.new_token(), names.HOME)
            self.start_operator()
        except BaseException:
            self.processes.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.processes.close()

    def start_stand_ins(self) -> None:
        """Install the CRDs of other projects' workloads, unless they exist, and run stand-ins for their controllers.

        A garbage collector that is already running takes up to 30 seconds to learn of the new kinds.
        """
        installed = {each["metadata"]["name"] for each in self.kubectl.get("crd")["items"]}
        if missing := [each for each in definitions() if each["metadata"]["name"] not in installed]:
            self.kubectl.apply(missing)
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")
        self.processes.running["kubelets"].send_signal(signal.SIGUSR1)
        self.processes.wait_for("the stand-ins' webhook", lambda: _stand_ins_admit(self.kubectl))

    def new_token(self) -> str:
        return self.kubectl("create", "token", "abreast", "-n", names.HOME, "--duration=8760h").strip()

    def start_operator(self, config: Raw | None = None) -> None:
        """Start the operator, and wait until its webhook admits gang pods."""
        webhook = {"address": "127.0.0.1", "port": self.webhook_port, "hosts": ["127.0.0.1"]}
        self._config_file.write_text(yaml.safe_dump({"webhook": webhook} | self._config | (config or {})))
        self.processes.start("operator", self.operator_command())
        self.processes.wait_for("the operator", lambda: self.operator_page("readyz"))
        self.processes.wait_for("the webhook", lambda: admits_members(self.kubectl))

    def operator_command(self) -> list[str]:
        flags = [
            f"--kubeconfig={self.operator_kubeconfig}",
            f"--config={self._config_file}",
            f"--http-port={self.http_port}",
        ]
        return [sys.executable, "-m", "abreast", "run", "--verbose", *flags]

    def operator_page(self, name: str) -> str | None:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.http_port}/{name}", timeout=5) as response:
                return str(response.read().decode())
        except OSError:
            return None

    def _own_manifests(self) -> str:
        """These settings need rights, CRDs, webhook rules or policies that deploy/ lacks."""
        adapters = self._config.get("adapters", [])
        config = {key: self._config.get(key, []) for key in ("workloads", "trustedSubmitters")}
        if not (adapters or any(config.values())):
            return self.kubectl("kustomize", shipped("deploy"))
        values = {"adapters": adapters, "adapterCrds": True, "config": config}
        return f"{(shipped('deploy') / 'namespace.yaml').read_text()}\n{render(values)}"

    def _install(self) -> None:
        """Apply deploy/, adapted to an operator that runs as a local process, so that the webhook is called by URL."""
        objects = yaml.load_all(self._manifests or self._own_manifests(), yaml.CSafeLoader)
        kept = [
            each for each in objects if each and each["kind"] not in ("Deployment", "Service", "PodDisruptionBudget")
        ]
        for each in (each for each in kept if each["kind"] == "ConfigMap"):
            each["data"] = {"config.yaml": yaml.safe_dump(self._config)}  # for `abreast why` and the like
        for webhook in (hook for each in kept for hook in each.get("webhooks", ())):
            path = webhook["clientConfig"]["service"]["path"]
            webhook["clientConfig"] = {"url": f"https://127.0.0.1:{self.webhook_port}{path}"}
        self.kubectl.apply(kept + (definitions() if self._stand_ins else []))
        self.kubectl("wait", "--for=condition=Established", "crd", "--all")


def _stand_ins_admit(kubectl: Kubectl) -> bool:
    pod = probe()
    try:
        admitted = json.loads(kubectl("create", "--dry-run=server", "-f", "-", "-o", "json", stdin=json.dumps(pod)))
    except KubectlError:  # the namespace may have no ServiceAccount yet
        return False
    return bool(admitted["metadata"]["labels"] != pod["metadata"]["labels"])


def admits_members(kubectl: Kubectl) -> bool:
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": "probe", "labels": {names.GROUP_LABEL: "probe"}},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    }
    return kubectl.succeeds("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod))
