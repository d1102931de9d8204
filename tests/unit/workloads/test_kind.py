"""What a new kind of workload gets from `WorkloadKind` without overriding it."""

import pytest

from abreast.api.resource import Resource
from abreast.api.sieve import POD_TEMPLATE, keep, sift
from abreast.workloads.kind import WorkloadKind


class Herd(WorkloadKind):
    resource = Resource("example.com/v1", "herds", "Herd")
    optional = True
    dumped_fields = keep(spec=keep("replicas", template=POD_TEMPLATE))


def test_of_a_custom_resource_only_the_pod_template_is_validated():
    template = {"spec": {"containers": []}}
    assert list(Herd().typed_parts({"spec": {"template": template}})) == [("PodTemplateSpec", template)]


@pytest.mark.parametrize("template", ["a password", 7, True])
def test_a_template_that_is_no_object_is_neither_read_nor_dumped(template):
    herd = {"spec": {"replicas": 1, "template": template}}
    assert Herd().pod_templates(herd) == []
    assert sift(herd, Herd.dumped_fields) == {"spec": {"replicas": 1, "template": None}}
