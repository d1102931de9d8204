"""Generates minimal CRDs for another scheduler's kinds, for controllers that need them after it is uninstalled."""

import copy

from abreast.adapters.adapter import Kind
from abreast.api.objects import Raw


def minimal_definition(kind: Kind) -> Raw:
    """Return a CRD that preserves unknown fields, so that nothing is lost if the real CRD is installed again."""
    group, _, version = kind.api_version.partition("/")
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    state = ".status.state" if kind.ours == "Queue" else ".status.phase"
    served: Raw = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": anything, "status": dict(anything)}}},
    }
    if not kind.is_mirrored:  # it may have fields beside its spec
        served["schema"] = {"openAPIV3Schema": anything}
    if kind.status_subresource:
        served["subresources"] = {"status": {}}
    if kind.gets_status:
        served["additionalPrinterColumns"] = [
            {"name": "Status", "type": "string", "jsonPath": state},
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ]
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced" if kind.ours in ("PodGroup", "alias") else "Cluster",
            "names": {"kind": kind.kind, "singular": kind.kind.lower(), "plural": kind.plural},
            "versions": [
                served,
                *(copy.deepcopy(served) | {"name": each, "storage": False} for each in kind.other_versions),
            ],
        },
    }
