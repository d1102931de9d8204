"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on free loopback ports."""

import secrets
from base64 import b64encode
from pathlib import Path

import yaml

from abreast.app.certificates import issue
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.processes import Processes, free_ports

_CONTROLLERS = (
    "job,ttl-after-finished,garbagecollector,namespace,serviceaccount,resourcequota,disruption,"
    "deployment,replicaset,statefulset,podgc,"
    "persistentvolume-binder,pvc-protection,pv-protection,ephemeral-volume"
)
_UNLIMITED = ("--kube-api-qps=2000", "--kube-api-burst=4000")


class ControlPlane:
    def __init__(self, processes: Processes, binaries: Path) -> None:
        self._processes, self._binaries = processes, binaries
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self._certificate = issue(["127.0.0.1"])
        self._token = secrets.token_urlsafe()
        admin = self.write_kubeconfig("admin", self._token, "default")
        self.kubectl = Kubectl(binaries / "kubectl", admin, processes.folder / "kubectl-cache")

    def write_kubeconfig(self, name: str, token: str, namespace: str) -> Path:
        authority = b64encode(self._certificate.authority).decode()
        cluster = {"server": f"https://127.0.0.1:{self._port}", "certificate-authority-data": authority}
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
        self._start(
            "etcd",
            f"--data-dir={self._processes.folder / 'etcd'}",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )
        tokens = self._write("tokens.csv", f"{self._token},admin,admin,system:masters".encode())
        signing_key = self._write("service-account.key", issue(["unused"]).key)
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
        )
        self._processes.wait_for("the API server", lambda: self.kubectl.succeeds("get", "--raw=/readyz"))

    def start_controllers(self) -> None:
        self._start_client("kube-controller-manager", f"--controllers={_CONTROLLERS}", *_UNLIMITED)

    def start_scheduler(self, *, rate_limited: bool = False) -> None:
        """`rate_limited` leaves it at its default of 50 requests a second."""
        self._start_client("kube-scheduler", *(() if rate_limited else _UNLIMITED))

    def _start_client(self, name: str, *flags: str) -> None:
        self._start(name, f"--kubeconfig={self.kubectl.kubeconfig}", "--leader-elect=false", "--secure-port=0", *flags)

    def _start(self, name: str, *flags: str) -> None:
        self._processes.start(name, [self._binaries / name, *flags])

    def _write(self, name: str, content: bytes) -> Path:
        path = self._processes.folder / name
        path.touch(0o600)
        path.write_bytes(content)
        return path
