"""Jobs that wait with no pods, for the tests."""

from tests.builders import QUEUE, gang, job, template
from tests.workloads import SPEC


def queued(name, size, stated=None, *, spec=None, **options):
    body = job(name, size, template(**options), **(spec or {}))
    body["metadata"] |= {"labels": {QUEUE: "default"}, "annotations": {SPEC: stated} if stated else {}}
    return body


def submit(cluster, *arguments, **options):
    return cluster.gang(f"job-{cluster.create(queued(*arguments, **options))['metadata']['name']}")


def is_suspended(cluster, name):
    return cluster.get("Job", name)["spec"]["suspend"]


def resumes(operator):
    return [
        each for each in operator.client.writes if each.resource == "jobs.batch" and "'suspend': False" in str(each)
    ]


def full(cluster):
    cluster.add_nodes(2, gpu=8)
    blocker = cluster.submit(gang("blocker", 2, gpu=8))
    blocker.wait_until("Running")
    return blocker
