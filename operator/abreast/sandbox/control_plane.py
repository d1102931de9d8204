"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on free loopback ports."""

import re
import secrets
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import yaml

from abreast.app.certificates import issue
from abreast.sandbox import metrics_api
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.processes import Processes, free_ports, is_listening

_CONTROLLERS = (
    "job,ttl-after-finished,garbagecollector,namespace,serviceaccount,resourcequota,disruption,"
    "deployment,replicaset,statefulset,podgc,cronjob,daemonset,clusterrole-aggregation,"
    "persistentvolume-binder,pvc-protection,pv-protection,ephemeral-volume"
)
_UNLIMITED = ("--kube-api-qps=2000", "--kube-api-burst=4000")


# They are not on by default until 1.36.
_MUTATING_POLICIES = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
)
# The scheduler has a Lease, as on a real cluster, but never loses it to a pause.
_PATIENT_LEADER = (
    "--leader-elect-lease-duration=1h",
    "--leader-elect-renew-deadline=59m",
    "--leader-elect-retry-period=1m",
)


class ControlPlane:
    def __init__(self, processes: Processes, binaries: Path) -> None:
        self.processes, self._binaries = processes, binaries
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self._certificate = issue(["127.0.0.1"])
        self._token, self._signing_key = secrets.token_urlsafe(), issue(["unused"]).key
        version = subprocess.run(
            [binaries / "kube-apiserver", "--version"], capture_output=True, text=True, check=False
        )
        self.minor_version = int(found[1]) if (found := re.search(r"v1\.([0-9]+)", version.stdout)) else 0
        admin = self.write_kubeconfig("admin", self._token, "default")
        self.kubectl = Kubectl(binaries / "kubectl", admin, processes.folder / "kubectl-cache")

    def write_kubeconfig(self, name: str, token: str, namespace: str, server: str = "") -> Path:
        authority = b64encode(self._certificate.authority).decode()
        cluster = {"server": server or f"https://127.0.0.1:{self._port}", "certificate-authority-data": authority}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
            "current-context": "sandbox",
        }
        return self._write(f"{name}.kubeconfig", yaml.safe_dump(content).encode())

    def start_api_server(self) -> None:
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        if "etcd" not in self.processes.running:
            self._start_etcd(etcd, peer)
        self._start_kube_apiserver(etcd)

    def _start_etcd(self, etcd: str, peer: str) -> None:
        self._start(
            "etcd",
            f"--data-dir={self.processes.folder / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def _start_kube_apiserver(self, etcd: str) -> None:
        tokens = self._write("tokens.csv", f"{self._token},admin,admin,system:masters".encode())
        signing_key = self._write("service-account.key", self._signing_key)
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={self._write('apiserver.crt', self._certificate.certificate)}",
            f"--tls-private-key-file={self._write('apiserver.key', self._certificate.key)}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={signing_key}",
            f"--service-account-signing-key-file={signing_key}",
            # No node controller runs here to take the not-ready taint off again.
            "--disable-admission-plugins=TaintNodesByCondition",
            *(_MUTATING_POLICIES if self.minor_version in (34, 35) else ()),
        )
        self.processes.wait_for("the API server", lambda: self.kubectl.succeeds("get", "--raw=/readyz"))

    def start_kubelets(self, metrics_port: int) -> None:
        """With their metrics API, which must answer before a client's discovery asks for it."""
        certificate, file = issue([metrics_api.HOST]), self.processes.folder / "metrics.pem"
        file.write_bytes(certificate.certificate + certificate.key)
        arguments: list[str | Path] = [self.kubectl.kubeconfig, str(metrics_port), file]
        self.processes.start("kubelets", [sys.executable, "-m", "abreast.sandbox.kubelets", *arguments])
        self.processes.wait_for("the kubelets", lambda: is_listening(metrics_port))
        self.kubectl.apply(metrics_api.registration(metrics_port, b64encode(certificate.authority).decode()))
        self.processes.wait_for("metrics.k8s.io", lambda: self.kubectl.succeeds("top", "pods"))

    def start_controllers(self, *, evicting: bool = True) -> None:
        """`evicting` says whether a NoExecute taint removes pods."""
        controllers = _CONTROLLERS + ",taint-eviction-controller" * evicting
        self._start_client(
            "kube-controller-manager", "--leader-elect=false", f"--controllers={controllers}", *_UNLIMITED
        )

    def start_scheduler(self, *, rate_limited: bool = False) -> None:
        """`rate_limited` leaves it at its default of 50 requests a second."""
        self.kubectl("delete", "lease", "kube-scheduler", "-n", "kube-system", "--ignore-not-found")
        self._start_client("kube-scheduler", *_PATIENT_LEADER, *(() if rate_limited else _UNLIMITED))

    def _start_client(self, name: str, *flags: str) -> None:
        self._start(name, f"--kubeconfig={self.kubectl.kubeconfig}", "--secure-port=0", *flags)

    def _start(self, name: str, *flags: str) -> None:
        self.processes.start(name, [self._binaries / name, *flags])

    def _write(self, name: str, content: bytes) -> Path:
        path = self.processes.folder / name
        path.touch(0o600)
        path.write_bytes(content)
        return path
