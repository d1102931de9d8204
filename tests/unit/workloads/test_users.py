"""Who the webhook says has submitted a workload."""

import copy

import pytest

from abreast.adapters.enabled import Adapters
from abreast.adapters.workload_admission import record_submitter
from abreast.api.config import Config
from tests.builders import QUEUE, job, template

USER, PIPELINE = "abreast.dev/user", "system:serviceaccount:ci:runner"
ADAPTERS = Adapters(Config(trusted_submitters=[PIPELINE]))


def a_job(user=None, pods=None, **meta):
    meta |= {"name": "a", "annotations": {USER: user} if user else {}}
    return job("a", 1, pods or template(labels={QUEUE: "q"})) | {"apiVersion": "batch/v1", "metadata": meta}


def recorded(body, requester, old=None):
    warnings = record_submitter(ADAPTERS, body, old, {"username": requester})
    return body["metadata"]["annotations"].get(USER), len(warnings)


@pytest.mark.parametrize(
    ("stated", "requester", "result"),
    [
        (None, "ann", ("ann", 0)),
        ("bob", "ann", ("ann", 1)),
        ("bob", "system:serviceaccount:team:default", ("system:serviceaccount:team:default", 1)),
        ("bob", PIPELINE, ("bob", 0)),
        (None, PIPELINE, (PIPELINE, 0)),
        ("bob", "system:serviceaccount:kube-system:cronjob-controller", ("bob", 0)),
        (None, "system:serviceaccount:kube-system:cronjob-controller", (None, 0)),
    ],
)
def test_only_trusted_submitters_and_kubernetes_may_state_a_user(stated, requester, result):
    assert recorded(a_job(stated), requester) == result


@pytest.mark.parametrize("stated", [None, "bob"])
def test_an_edit_keeps_the_user_and_gives_none_to_a_workload_that_had_none(stated):
    assert recorded(a_job(stated), "bob", a_job("ann"))[0] == "ann"
    assert recorded(a_job(), "bob", a_job())[0] is None


def test_a_workload_that_is_not_for_abreast_is_left_alone_until_it_is():
    plain = a_job(pods=template())
    assert recorded(plain, "ann")[0] is None
    assert recorded(a_job(pods=template(), labels={QUEUE: "q"}), "ann", plain)[0] == "ann"


def test_a_controllers_child_has_no_user_but_a_person_cannot_pose_as_one():
    owner = {"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "name": "a", "uid": "1", "controller": True}
    assert recorded(a_job("bob", ownerReferences=[owner]), "system:serviceaccount:jobset:manager")[0] is None
    assert recorded(a_job("bob", ownerReferences=[owner]), "ann")[0] == "ann"


def test_a_cronjob_hands_its_creator_to_its_jobs():
    old = a_job(labels={QUEUE: "q"}) | {"kind": "CronJob", "spec": {"jobTemplate": a_job("bob")}}
    recorded(old, "ann")
    edited = copy.deepcopy(old) | {"spec": {"jobTemplate": a_job("bob")}}
    recorded(edited, "bob", old)
    assert [each["spec"]["jobTemplate"]["metadata"]["annotations"] for each in (old, edited)] == [{USER: "ann"}] * 2
