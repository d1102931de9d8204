"""Runs a Kueue program on the benchmarks' control plane, with topology-aware scheduling and no webhooks."""

from pathlib import Path
from typing import NamedTuple

import yaml

from abreast.api.objects import Raw
from abreast.app.certificates import issue
from abreast.sandbox.manifests import GPU
from abreast.sandbox.processes import free_ports
from benchmarks.manifests import NAMESPACE
from benchmarks.rig import Rig

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_API, _HOME = "kueue.x-k8s.io/v1beta2", "kueue-system"


class Kueue(NamedTuple):
    program: Path
    crds: Path

    async def start(self, rig: Rig) -> None:
        folder, kubectl, certificate = rig.processes.folder, rig.plane.kubectl, issue(["unused"])
        webhook, health = free_ports(2)
        await rig.create(_crd(file, webhook) for file in sorted(self.crds.glob("*.yaml")))
        kubectl("wait", "--for=condition=Established", "crd", "--all")
        # It serves its webhooks, and waits for their certificate, even if nothing calls them.
        kubectl("create", "namespace", _HOME)
        kubectl("create", "secret", "generic", "kueue-webhook-server-cert", "-n", _HOME)
        (folder / "tls.crt").write_bytes(certificate.certificate)
        (folder / "tls.key").write_bytes(certificate.key)
        (config := folder / "kueue.yaml").write_text(yaml.safe_dump(_configuration(folder, webhook, health)))
        rig.processes.start("operator", [self.program, f"--kubeconfig={kubectl.kubeconfig}", f"--config={config}"])
        await rig.create(_queues())

        async def is_active() -> bool:
            status = (await rig.get(f"/apis/{_API}/clusterqueues/all")).get("status", {})
            return any(each["type"] == "Active" and each["status"] == "True" for each in status.get("conditions", ()))

        await rig.until(is_active)


def _crd(file: Path, port: int) -> Raw:
    """Kueue starts only once its certificate is in a conversion webhook, which with one version is never called."""
    crd: Raw = yaml.safe_load(file.read_text())
    crd["spec"]["versions"] = [each for each in crd["spec"]["versions"] if each["storage"]]
    webhook = {"clientConfig": {"url": f"https://127.0.0.1:{port}/convert"}, "conversionReviewVersions": ["v1"]}
    crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
    return crd


def _configuration(certificates: Path, webhook: int, health: int) -> Raw:
    """The concurrency and the client's limits are those of the configuration that Kueue ships."""
    workers = {"Job.batch": 5, "Pod": 5, "Workload.kueue.x-k8s.io": 10}
    workers |= {f"{kind}.kueue.x-k8s.io": 5 for kind in ("LocalQueue", "ClusterQueue")}
    return {
        "apiVersion": f"config.{_API}",
        "kind": "Configuration",
        "namespace": _HOME,
        "health": {"healthProbeBindAddress": f"127.0.0.1:{health}"},
        "leaderElection": {"leaderElect": True, "resourceName": "kueue", "resourceNamespace": _HOME},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": webhook, "certDir": str(certificates)},
        "controller": {"groupKindConcurrency": workers},
        "clientConnection": {"qps": 300, "burst": 500},
        "integrations": {"frameworks": ["batch/job"]},
    }


def _queues() -> list[Raw]:
    """No quota is ever reached, so only the nodes decide."""
    quotas = [{"name": name, "nominalQuota": "1P"} for name in ("cpu", "memory", GPU)]
    covered = {"coveredResources": [each["name"] for each in quotas], "flavors": [{"name": "all", "resources": quotas}]}
    specs: dict[str, Raw] = {
        "Topology": {"levels": [{"nodeLabel": "kubernetes.io/hostname"}]},
        "ResourceFlavor": {"nodeLabels": {"kubernetes.io/os": "linux"}, "topologyName": "all"},
        "ClusterQueue": {"namespaceSelector": {}, "resourceGroups": [covered]},
    }
    local = {"metadata": {"namespace": NAMESPACE, "name": "default"}, "spec": {"clusterQueue": "all"}}
    found = [{"kind": kind, "metadata": {"name": "all"}, "spec": spec} for kind, spec in specs.items()]
    return [each | {"apiVersion": _API} for each in (*found, local | {"kind": "LocalQueue"})]
