"""Runs etcd, kube-apiserver, kube-controller-manager and kube-scheduler on free loopback ports."""

import ipaddress
import re
import secrets
import subprocess
import sys
from base64 import b64encode
from pathlib import Path

import yaml
from yarl import URL

from abreast.app.certificates import issue
from abreast.sandbox import metrics_api
from abreast.sandbox.kubectl import Kubectl
from abreast.sandbox.processes import Processes, free_ports, is_listening

SERVICES = ipaddress.ip_network("10.96.0.0/16")
_CONTROLLERS = (
    "job,ttl-after-finished,garbagecollector,namespace,serviceaccount,resourcequota,disruption,"
    "deployment,replicaset,statefulset,podgc,cronjob,daemonset,clusterrole-aggregation,"
    "persistentvolume-binder,pvc-protection,pv-protection,ephemeral-volume"
)
_UNLIMITED = ("--kube-api-qps=2000", "--kube-api-burst=4000")


# In 1.34 and 1.35 these features are off by default.
_DEVICE_FEATURES = ("DRAExtendedResource", "DRAPartitionableDevices", "DRAConsumableCapacity", "DRADeviceTaints")
_EARLY_APIS = (
    "--feature-gates=MutatingAdmissionPolicy=true",
    "--runtime-config=admissionregistration.k8s.io/v1beta1=true,resource.k8s.io/v1alpha3=true",
)
# kube-scheduler holds a Lease, as on a real cluster, but a long one, so that pausing the process never loses it.
_PATIENT_LEADER = (
    "--leader-elect-lease-duration=1h",
    "--leader-elect-renew-deadline=59m",
    "--leader-elect-retry-period=1m",
)


class ControlPlane:
    def __init__(self, processes: Processes, binaries: Path, address: str = "127.0.0.1") -> None:
        """`address` is where the API server listens."""
        self.processes, self._binaries, self._address = processes, binaries, address
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self._certificate = issue([address, str(SERVICES[1])])
        self.authority = self._write("authority.crt", self._certificate.authority)
        self.signing_key = self._write("service-account.key", issue(["unused"]).key)
        self._users: list[str] = []
        version = subprocess.run(
            [binaries / "kube-apiserver", "--version"], capture_output=True, text=True, check=False
        )
        self.minor_version = int(found[1]) if (found := re.search(r"v1\.([0-9]+)", version.stdout)) else 0
        admin = self.add_user("admin", "system:masters")
        self.kubectl = Kubectl(binaries / "kubectl", admin, processes.folder / "kubectl-cache")

    def add_user(self, name: str, group: str) -> Path:
        """Add a user and return its kubeconfig. Must be called before the API server starts."""
        token = secrets.token_urlsafe()
        self._users.append(f"{token},{name},{name},{group}")
        return self.write_kubeconfig(name.rpartition(":")[2], token, "default")

    def write_kubeconfig(self, name: str, token: str, namespace: str, server: str = "") -> Path:
        authority = b64encode(self._certificate.authority).decode()
        server = server or str(URL.build(scheme="https", host=self._address, port=self._port))
        cluster = {"server": server, "certificate-authority-data": authority}
        content = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name, "namespace": namespace}}],
            "current-context": "sandbox",
        }
        return self._write(f"{name}.kubeconfig", yaml.safe_dump(content).encode())

    def start_api_server(self, *flags: str) -> None:
        etcd, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        if "etcd" not in self.processes.running:
            self._start_etcd(etcd, peer)
        self._start_kube_apiserver(etcd, *flags)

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

    def _start_kube_apiserver(self, etcd: str, *flags: str) -> None:
        tokens = self._write("tokens.csv", "\n".join(self._users).encode())
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            f"--secure-port={self._port}",
            "--endpoint-reconciler-type=none",
            f"--service-cluster-ip-range={SERVICES}",
            f"--tls-cert-file={self._write('apiserver.crt', self._certificate.certificate)}",
            f"--tls-private-key-file={self._write('apiserver.key', self._certificate.key)}",
            f"--token-auth-file={tokens}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self.signing_key}",
            f"--service-account-signing-key-file={self.signing_key}",
            # No node controller runs here to take the not-ready taint off again.
            "--disable-admission-plugins=TaintNodesByCondition",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",  # as on OpenShift
            *(_EARLY_APIS if self.minor_version in (34, 35) else ()),
            *flags,
        )
        self.processes.wait_for("the API server", lambda: self.kubectl.succeeds("get", "--raw=/readyz"))

    def start_kubelets(self, metrics_port: int) -> None:
        """Start the simulated kubelets and their metrics API, which must be up before any client's discovery."""
        certificate, file = issue([metrics_api.HOST]), self.processes.folder / "metrics.pem"
        file.write_bytes(certificate.certificate + certificate.key)
        arguments: list[str | Path] = [self.kubectl.kubeconfig, str(metrics_port), file]
        self.processes.start("kubelets", [sys.executable, "-m", "abreast.sandbox.kubelets", *arguments])
        self.processes.wait_for("the kubelets", lambda: is_listening(metrics_port))
        self.kubectl.apply(metrics_api.registration(metrics_port, b64encode(certificate.authority).decode()))
        self.processes.wait_for("metrics.k8s.io", lambda: self.kubectl.succeeds("top", "pods"))

    def start_controllers(self, *flags: str, evicting: bool = True) -> None:
        """Start kube-controller-manager. `evicting` says whether a NoExecute taint removes pods."""
        controllers = _CONTROLLERS + ",taint-eviction-controller" * evicting
        controllers += ",resourceclaim-controller" * (self.minor_version >= 34)
        self._start_client(
            "kube-controller-manager", "--leader-elect=false", f"--controllers={controllers}", *_UNLIMITED, *flags
        )

    def start_scheduler(self, *, rate_limited: bool = False) -> None:
        """Start kube-scheduler. `rate_limited` keeps its default limit of 50 requests a second."""
        self.kubectl("delete", "lease", "kube-scheduler", "-n", "kube-system", "--ignore-not-found")
        self._start_client("kube-scheduler", *_PATIENT_LEADER, *(() if rate_limited else _UNLIMITED))

    def _start_client(self, name: str, *flags: str) -> None:
        self._start(name, f"--kubeconfig={self.kubectl.kubeconfig}", "--secure-port=0", *flags)

    def _start(self, name: str, *flags: str) -> None:
        is_early = name != "etcd" and self.minor_version in (34, 35)
        gates = [f"--feature-gates={each}=true" for each in _DEVICE_FEATURES if is_early]
        self.processes.start(name, [self._binaries / name, *flags, *gates])

    def _write(self, name: str, content: bytes) -> Path:
        path = self.processes.folder / name
        path.touch(0o600)
        path.write_bytes(content)
        return path
