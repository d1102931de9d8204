"""What the webhook does with edits and copies of a workload that it has handed over."""

import copy

import pytest

from abreast.adapters.enabled import Adapters
from abreast.adapters.workload_admission import admit_workload, review_workload
from abreast.api.config import Config
from tests.builders import GROUP, QUEUE
from tests.workloads import SPEC, manifests

ADAPTERS = Adapters(Config())


def admitted(body):
    admit_workload(ADAPTERS, stored := copy.deepcopy(body), queued=False)
    return stored


@pytest.mark.parametrize("manager", ["kubectl-replace", "helm"])
@pytest.mark.parametrize("suspend", [False, True])
def test_writing_the_whole_manifest_again_changes_nothing(manager, suspend):
    body = manifests("raycluster")[0]
    body["spec"]["suspend"] = suspend
    old = admitted(body)
    review_workload(ADAPTERS, body, old, manager, queued=False)
    assert body == old


def test_a_copy_with_a_generated_name_loses_the_originals_gang():
    body = admitted(manifests("job")[0])
    body["metadata"]["generateName"] = body["metadata"].pop("name")
    assert "job-example" in str(body)
    assert "job-example" not in str(admitted(body))


@pytest.mark.parametrize("kind", ["deployment", "cronjob"])
def test_a_spec_annotation_that_is_removed_leaves_the_template_too(kind):
    body = manifests(kind)[0]
    body["metadata"]["annotations"] = {SPEC: "minMember: 2"}
    old, new = admitted(body), admitted(body)
    del new["metadata"]["annotations"]
    review_workload(ADAPTERS, new, old, "kubectl-edit", queued=False)
    assert (SPEC in str(old["spec"]), SPEC in str(new)) == (True, False)


@pytest.mark.parametrize("label", [QUEUE, GROUP])
def test_a_label_on_only_some_templates_gets_a_warning(label):
    body = manifests("pytorchjob")[0]
    body["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["metadata"] = {"labels": {label: "default"}}
    assert "only some pod templates" in str(review_workload(ADAPTERS, admitted(body), None, "", queued=False))
