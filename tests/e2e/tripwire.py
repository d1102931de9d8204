"""A validating webhook that stops a member's release inside the API server, to make races repeatable."""

import json
import ssl
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from abreast.app.certificates import issue
from tests.builders import GROUP, pod
from tests.e2e.api import ApiError, eventually
from tests.e2e.cluster import is_gated, name_of


class Tripwire:
    """Catches the release of each pod whose name begins with one of `prefixes`, until it has a verdict.

    With `bindings`, and under direct binding, it catches their bindings instead.
    """

    def __init__(self, cluster, folder, *prefixes, bindings=False):
        self._bindings = bindings or cluster.direct
        self.caught, self.answered = set(), set()
        self._prefixes, self._allowed, self._decided = prefixes, True, threading.Event()
        certificate = issue(["127.0.0.1"])
        (folder / "tripwire.pem").write_bytes(certificate.certificate + certificate.key)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(folder / "tripwire.pem")
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

        webhook = {
            "name": "tripwire.example.com",
            "clientConfig": {
                "url": f"https://127.0.0.1:{self._server.server_port}/",
                "caBundle": b64encode(certificate.authority).decode(),
            },
            "rules": [
                {
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"],
                    "operations": ["CREATE", "UPDATE"],
                }
            ],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": cluster.namespace}},
            "objectSelector": {"matchExpressions": [{"key": GROUP, "operator": "Exists"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "failurePolicy": "Ignore",  # it outlives its server by a moment
        }
        of_bindings = {"name": "bindings.example.com", "objectSelector": {}}
        of_bindings["rules"] = [webhook["rules"][0] | {"resources": ["pods/binding"], "operations": ["CREATE"]}]
        cluster.own(
            {
                "kind": "ValidatingWebhookConfiguration",
                "metadata": {"name": cluster.namespace},
                "webhooks": [webhook, webhook | of_bindings],
            }
        )
        eventually(lambda: self._is_armed(cluster))

    def wait_for(self, count):
        eventually(lambda: len(self.caught) == count)

    def allow(self):
        self._allowed = True
        self._decided.set()

    def deny(self):
        self._allowed = False
        self._decided.set()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    @staticmethod
    def _is_armed(cluster):
        try:
            cluster.create(pod("probe", "probe"), dryRun="All")
        except ApiError as error:
            return "tripwire" in str(error)
        return False

    def _admits(self, request):
        new, old = request["object"], request["oldObject"]
        if new["kind"] == "Pod" and old is None:
            return not request["dryRun"]
        is_it = (
            self._bindings if new["kind"] == "Binding" else not self._bindings and is_gated(old) and not is_gated(new)
        )
        if is_it and name_of(new).startswith(self._prefixes):
            self.caught.add(name_of(new))
            self._decided.wait()
            allowed = self._allowed
            self.answered.add(name_of(new))
            return allowed
        return True

    def _handler(self):
        admits = self._admits

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                request = review.pop("request")
                response = {
                    "uid": request["uid"],
                    "allowed": admits(request),
                    "status": {"message": "not today"},
                }
                answer = json.dumps(review | {"response": response}).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

            def log_message(self, *_):
                pass

        return Handler
