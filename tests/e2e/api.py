"""A small client for the tests. It shares no code with the operator's."""

import json
import re
import time

import requests
from kubernetes import client, config

_CLUSTER_STORAGE = ("StorageClass", "CSIDriver", "CSINode", "VolumeAttachment")
PREFIXES = {
    "Job": "/apis/batch/v1",
    "Deployment": "/apis/apps/v1",
    "ReplicaSet": "/apis/apps/v1",
    "StatefulSet": "/apis/apps/v1",
    "PodGroup": "/apis/abreast.dev/v1alpha1",
    "QoSNodeResource": "/apis/abreast.dev/v1alpha1",
    "Queue": "/apis/abreast.dev/v1alpha1",
    "PodDisruptionBudget": "/apis/policy/v1",
    "PriorityClass": "/apis/scheduling.k8s.io/v1",
    "RuntimeClass": "/apis/node.k8s.io/v1",
    **dict.fromkeys(("ResourceClaim", "ResourceSlice", "DeviceClass"), "/apis/resource.k8s.io/v1"),
    **dict.fromkeys((*_CLUSTER_STORAGE, "CSIStorageCapacity"), "/apis/storage.k8s.io/v1"),
    "Lease": "/apis/coordination.k8s.io/v1",
    "CustomResourceDefinition": "/apis/apiextensions.k8s.io/v1",
    "ValidatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1",
    "MutatingWebhookConfiguration": "/apis/admissionregistration.k8s.io/v1",
}
CLUSTER_SCOPED = {
    *_CLUSTER_STORAGE,
    "PersistentVolume",
    "RuntimeClass",
    "ResourceSlice",
    "DeviceClass",
    "Queue",
    "Node",
    "Namespace",
    "QoSNodeResource",
    "PriorityClass",
    "CustomResourceDefinition",
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
}


class ApiError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status_code}: {response.json().get('message')}")
        self.code = response.status_code


def eventually(check, seconds=45, pause=0.05):
    """Returns the first true value of `check`. Until the deadline, a failed assertion counts as not yet."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {seconds}s"
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(pause)
        else:
            return value


class Api:
    def __init__(self, kubeconfig, namespace="default"):
        settings = client.Configuration()
        config.load_kube_config(str(kubeconfig), client_configuration=settings, persist_config=False)
        self.server, self.namespace = settings.host, namespace
        self._session = requests.Session()
        self._session.trust_env = False
        self._session.verify = settings.ssl_ca_cert
        self._session.cert = settings.cert_file and (settings.cert_file, settings.key_file)
        self._session.headers.update({each["key"]: each["value"] for each in settings.auth_settings().values()})

    def call(self, method, kind, name="", body=None, *, namespace=None, content="application/json", **query):
        namespace = self.namespace if namespace is None else namespace
        scope = f"/namespaces/{namespace}" if namespace and kind not in CLUSTER_SCOPED else ""
        plural = re.sub("ys$", "ies", kind.lower() + ("es" if kind.endswith("s") else "s"))
        url = f"{self.server}{PREFIXES.get(kind, '/api/v1')}{scope}/{plural}/{name}".rstrip("/")
        data = None if body is None else json.dumps(body)
        response = self._session.request(method, url, params=query, data=data, headers={"Content-Type": content})
        if not response.ok:
            raise ApiError(response)
        return response.json()

    def create(self, body, **query):
        version = PREFIXES.get(body["kind"], "/api/v1").removeprefix("/apis/").removeprefix("/api/")
        namespace = body["metadata"].get("namespace")
        return self.call("POST", body["kind"], body={"apiVersion": version} | body, namespace=namespace, **query)

    def get(self, kind, name, **options):
        try:
            return self.call("GET", kind, name, **options)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def list(self, kind, **query):
        return self.call("GET", kind, **query)["items"]

    def patch(self, kind, name, patch, **options):
        content = "json-patch" if isinstance(patch, list) else "merge-patch"
        return self.call("PATCH", kind, name, patch, content=f"application/{content}+json", **options)

    def delete(self, kind, name="", **options):
        """Without a name it deletes them all."""
        return self.call("DELETE", kind, name, propagationPolicy="Background", **options)
