"""The dashboard and the alerts, against a real Prometheus that scrapes the sandbox."""

import json
import re
import subprocess

import pytest
import requests
import yaml

from abreast.sandbox.binaries import fetch
from abreast.sandbox.processes import free_ports, is_listening
from tests.builders import gang, offer
from tests.e2e.api import eventually
from tools.chart import CHART

ALERTS = CHART / "files" / "alerts.yaml"
RULES = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]


@pytest.fixture(scope="module")
def programs():
    return fetch("prometheus-2.34.0", ["prometheus=2.34.0"])


@pytest.fixture
def query(programs, sandbox, tmp_path):
    scrape = {"job_name": "abreast", "static_configs": [{"targets": [f"127.0.0.1:{sandbox.http_port}"]}]}
    config = {"global": {"scrape_interval": "250ms", "evaluation_interval": "250ms"}, "rule_files": [str(ALERTS)]}
    (tmp_path / "prometheus.yaml").write_text(yaml.safe_dump(config | {"scrape_configs": [scrape]}))
    (port,) = free_ports(1)
    flags = [
        f"--config.file={tmp_path / 'prometheus.yaml'}",
        f"--storage.tsdb.path={tmp_path}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    sandbox.processes.start("prometheus", [programs / "prometheus", *flags])
    eventually(lambda: is_listening(port))
    with requests.Session() as session:
        session.trust_env = False

        def ask(expression):
            answer = session.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": expression})
            assert answer.ok, answer.text
            return [each for each in answer.json()["data"]["result"] if each["value"][1] != "NaN"]

        yield ask
    sandbox.processes.stop("prometheus")


def test_every_panel_has_data_and_an_alert_rises_only_when_it_should(cluster, query, scheduler):
    cluster.add_nodes(1)
    cluster.own(offer("n1", "4"))
    reclaimed = {"cpu": 1, "labels": {"abreast.dev/qos": "reclaimed"}}
    cluster.submit(gang("before", 1, **reclaimed)).wait_until("Running")
    eventually(lambda: query("abreast_gang_wait_seconds_count"))
    cluster.submit(gang("a", 1, **reclaimed)).wait_until("Running")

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


def test_each_alert_fires_on_the_series_that_it_is_for(programs, tmp_path):
    series = {
        "abreast_leader": "0x40",
        "abreast_scheduler_silent": "1x40",
        'abreast_events_total{reason="RolledBack"}': "0+1x40",
        'abreast_api_requests_total{code="503"}': "0+9x40",
        'abreast_cycle_seconds_bucket{le="2.5"}': "0x40",
        'abreast_cycle_seconds_bucket{le="+Inf"}': "0+9x40",
        "abreast_reclaimed_stale_nodes": "1x40",
    }
    expected = [
        {
            "eval_time": "35m",
            "alertname": rule["alert"],
            "exp_alerts": [{"exp_labels": rule["labels"], "exp_annotations": rule["annotations"]}],
        }
        for rule in RULES
    ]
    case = {
        "interval": "1m",
        "input_series": [{"series": key, "values": text} for key, text in series.items()],
        "alert_rule_test": expected,
    }
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": [str(ALERTS)], "tests": [case]}))
    done = subprocess.run(
        [programs / "promtool", "test", "rules", tmp_path / "test.yaml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
