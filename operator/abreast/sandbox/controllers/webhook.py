"""Serves the pod webhooks of JobSet and LeaderWorkerSet, whose pods Kubernetes' own controllers create."""

import copy
import json
import ssl
import tempfile
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import partial

from aiohttp import web

from abreast.api.objects import Raw
from abreast.app.certificates import issue
from abreast.kube.client import Client
from abreast.kube.resources import NODES, PODS, WEBHOOKS
from abreast.sandbox.controllers import jobset, lws
from abreast.sandbox.controllers.view import View

# The API server calls webhooks in the order of these names. Like the real projects' names, this one is after Abreast's.
CONFIGURATION = "sandbox-stand-ins"
_HOST = "127.0.0.1"


def admit(pod: Raw, pods_of: Callable[[str], Iterable[Raw]], labels_of_node: Callable[[str], dict[str, str]]) -> None:
    """Change a new pod in place, or raise EarlyFollowerError. `pods_of` takes an owner's UID."""
    labels, owners = pod["metadata"].get("labels") or {}, pod["metadata"].get("ownerReferences") or ()
    if jobset.NAME_LABEL in labels:
        jobset.admit(pod, (each for owner in owners for each in pods_of(owner["uid"])), labels_of_node)
    if lws.NAME_LABEL in labels:
        lws.admit(pod)


async def serve_webhook(client: Client, view: View) -> web.AppRunner:
    """Listen on a free loopback port, and tell the API server of it."""
    certificate, tls = issue([_HOST]), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(certificate.certificate + certificate.key)
        file.flush()
        tls.load_cert_chain(file.name)
    app = web.Application()
    app.router.add_post("/pods", partial(_review, view))
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, _HOST, 0, ssl_context=tls).start()
    address = {
        "url": f"https://{_HOST}:{runner.addresses[0][1]}/pods",
        "caBundle": b64encode(certificate.authority).decode(),
    }
    hooks = [
        {
            "name": f"pods.{label.partition('/')[0]}",
            "clientConfig": address,
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
            "objectSelector": {"matchExpressions": [{"key": label, "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        for label in (jobset.NAME_LABEL, lws.NAME_LABEL)
    ]
    await client.create(WEBHOOKS, {"metadata": {"name": CONFIGURATION}, "webhooks": hooks})
    return runner


async def _review(view: View, request: web.Request) -> web.Response:
    def labels_of_node(name: str) -> dict[str, str]:
        node = view.find(NODES, "", name)
        return node.labels if node else {}

    review = await request.json()
    asked = review.pop("request")
    pod, answer = copy.deepcopy(asked["object"]), {"uid": asked["uid"], "allowed": True}
    pod["metadata"]["namespace"] = asked["namespace"]
    try:
        admit(pod, lambda owner: (each.raw for each in view.children(owner, PODS)), labels_of_node)
    except jobset.EarlyFollowerError as error:
        answer |= {"allowed": False, "status": {"code": 403, "message": str(error)}}
    else:
        changed = {"/metadata/labels": pod["metadata"]["labels"], "/spec": pod["spec"]}
        patch = json.dumps([{"op": "add", "path": path, "value": value} for path, value in changed.items()])
        answer |= {"patchType": "JSONPatch", "patch": b64encode(patch.encode()).decode()}
    return web.json_response(review | {"response": answer})


def probe() -> Raw:
    """Build a pod whose labels the webhook adds to, to find out whether the API server calls it yet."""
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": "default", "name": "probe-1", "labels": {lws.NAME_LABEL: "probe"}},
        "spec": {"containers": [{"name": "probe", "image": "probe"}]},
    }
