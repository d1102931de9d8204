"""The dashboard and the alerts, against a real Prometheus that scrapes the sandbox."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests
import yaml

from abreast.sandbox.binaries import fetch
from abreast.sandbox.chart import CHART
from abreast.sandbox.processes import free_ports, is_listening
from tests.builders import flavor, gang, offer
from tests.e2e.api import eventually

ALERTS = CHART / "files" / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


@pytest.fixture
def prometheus(sandbox, kubectl, tmp_path):
    """Starts one that scrapes this port, and returns a way to query it."""
    (port,), session = free_ports(1), requests.Session()
    session.trust_env = False

    def query(expression):
        answer = session.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression})
        assert answer.ok, answer.text
        return [each for each in answer.json()["data"]["result"] if each["value"][1] != "NaN"]

    def start(target):
        scrape = {"job_name": "abreast", "static_configs": [{"targets": [f"127.0.0.1:{target}"]}]}
        config = {"global": {"scrape_interval": "500ms", "evaluation_interval": "250ms"}, "rule_files": [str(ALERTS)]}
        (file := tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config | {"scrape_configs": [scrape]}))
        flags = [f"--config.file={file}", f"--storage.tsdb.path={tmp_path}", f"--web.listen-address=127.0.0.1:{port}"]
        program = fetch("prometheus-2.34.0", ["prometheus=2.34.0"]) / "prometheus"
        sandbox.processes.start("prometheus", [program, *flags])
        eventually(lambda: is_listening(port))
        return query

    yield start
    session.close()
    sandbox.processes.stop("prometheus")


def test_every_panel_has_data_and_an_alert_rises_only_when_it_should(cluster, sandbox, prometheus, scheduler):
    query = prometheus(sandbox.http_port)
    cluster.add_nodes(1, gpu=8, labels={"model": "h100"})
    cluster.own(flavor("h100"))
    cluster.own(offer("n1", "4"))
    reclaimed = {"cpu": 1, "labels": {"abreast.dev/qos": "reclaimed"}}
    cluster.submit(gang("before", 1, **reclaimed)).wait_until("Running")
    eventually(lambda: query("abreast_gang_wait_seconds_count"))
    cluster.submit(gang("a", 1, **reclaimed)).wait_until("Running")
    cluster.submit(gang("gpus", 1, gpu=2)).wait_until("Running")

    for panel in json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]:
        eventually(lambda panel=panel: query(panel["targets"][0]["expr"].replace("$__rate_interval", "1m")), seconds=10)
    for name in {name for rule in RULES for name in re.findall(r"abreast_\w+", rule["expr"])} - {
        "abreast_reclaimed_stale_nodes"
    }:
        assert query(name), name
    eventually(lambda: not query("ALERTS"))

    cluster.patch("QoSNodeResource", "n1", {"spec": {"reportedAt": "2020-01-01T00:00:00Z", "ttlSeconds": 1}})
    with scheduler.frozen():
        cluster.submit(gang("b", 1))
        eventually(
            lambda: (
                {each["metric"]["alertname"] for each in query("ALERTS")}
                == {"AbreastSchedulerSilent", "AbreastOffersStale"}
            )
        )


def test_each_alert_rises_on_the_series_that_it_is_for(prometheus):
    scrapes = itertools.count()

    class Ailing(BaseHTTPRequestHandler):
        def do_GET(self):
            growing = (
                'events_total{reason="RolledBack"}',
                'api_requests_total{code="503"}',
                'cycle_seconds_bucket{le="+Inf"}',
            )
            series = dict.fromkeys(growing, next(scrapes) * 10) | {"leader": 0, "scheduler_silent": 1}
            series |= {'cycle_seconds_bucket{le="2.5"}': 0, "reclaimed_stale_nodes": 1, "quarantined_nodes": 1}
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(f"abreast_{name} {value}\n" for name, value in series.items()).encode())

    with HTTPServer(("127.0.0.1", 0), Ailing) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            query = prometheus(server.server_port)
            eventually(
                lambda: {each["metric"]["alertname"] for each in query("ALERTS")} == {rule["alert"] for rule in RULES}
            )
        finally:
            server.shutdown()
