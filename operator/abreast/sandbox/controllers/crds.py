"""Builds CRDs for the kinds that have a stand-in. They have no schema, so they neither check nor default a field."""

from abreast.api.objects import Raw
from abreast.api.resource import Resource
from abreast.sandbox.controllers.runner import CUSTOM_RESOURCES
from abreast.sandbox.controllers.trainer import CLUSTER_RUNTIMES


def definitions() -> list[Raw]:
    return [_definition(each) for each in CUSTOM_RESOURCES]


def _definition(resource: Resource) -> Raw:
    version = {
        "name": resource.api_version.rpartition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{resource.plural}.{resource.group}",
            # The API server asks for this in a group that ends in k8s.io, as Spark's does.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in"},
        },
        "spec": {
            "group": resource.group,
            "names": {"kind": resource.kind, "plural": resource.plural, "singular": resource.kind.lower()},
            "scope": "Cluster" if resource == CLUSTER_RUNTIMES else "Namespaced",
            "versions": [version],
        },
    }
