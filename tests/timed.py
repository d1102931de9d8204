"""What the tests of time share, in memory and on the real control plane."""

from datetime import UTC, datetime, timedelta

from abreast import clock
from abreast.sandbox.kubelets import SHUTDOWN_ANNOTATION
from tests.builders import job_gang
from tests.e2e.cluster import condition_of, name_of

RESERVED = "abreast.dev/reserved"


def _job(name, size, **options):
    """A Job with a GPU node for each member."""
    return job_gang(name, size, **{"gpu": 8} | options)


def submit(cluster, name, size=1, **options):
    return cluster.submit(_job(name, size, **options))


def running(cluster, name, size=1, **options):
    return cluster.run(_job(name, size, **options))


def slow_to_stop(seconds):
    return {"terminationGracePeriodSeconds": seconds, "annotations": {SHUTDOWN_ANNOTATION: str(seconds)}}


def reservation(name, start, end, **spec):
    """`start` and `end` are seconds from now."""
    times = {"start": start, "end": end}
    spec |= {key: (clock.now() + timedelta(seconds=each)).isoformat() for key, each in times.items()}
    return {"kind": "NodeReservation", "metadata": {"name": name}, "spec": spec}


def seconds_until(moment):
    return (datetime.fromisoformat(moment).astimezone(UTC) - clock.now()).total_seconds()


def tainted(cluster):
    taints = ((name_of(node), node["spec"].get("taints", ())) for node in cluster.list("Node"))
    return sorted(name for name, each in taints if any(taint["key"] == RESERVED for taint in each))


def disruptions(cluster):
    """The reason and message of each terminating pod."""
    marks = (
        condition_of(pod, "DisruptionTarget") for pod in cluster.list("Pod") if "deletionTimestamp" in pod["metadata"]
    )
    return [(each.get("reason"), each.get("message")) for each in marks]
