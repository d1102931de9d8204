"""Writes the files that are generated from the models. A test fails if they are out of date."""

import json
from collections.abc import Iterator
from pathlib import Path

import yaml
from prometheus_client.metrics import MetricWrapperBase

from abreast import metrics
from abreast.adapters.crds import minimal_definition
from abreast.adapters.enabled import ADAPTERS
from abreast.api.config import Config
from abreast.api.crds import definitions, structural_schema
from abreast.api.events import EVENTS
from abreast.api.objects import Raw
from abreast.kube.preflight import workload_rights
from abreast.sandbox.chart import CHART, render
from abreast.workloads.registry import Registry

ROOT = Path(__file__).parents[1]
NOTICE = "Generated from the models by `make generate`."


def generated() -> dict[Path, str]:
    crds = {f"{crd['metadata']['name']}.yaml": [crd] for crd in definitions()} | {
        f"adapters/{name}.yaml": list(map(minimal_definition, (*adapter.kinds, *adapter.unread_kinds)))
        for name, adapter in ADAPTERS.items()
        if adapter.kinds
    }
    files = {
        folder / name: f"# {NOTICE}\n" + yaml.safe_dump_all(documents, sort_keys=False, width=110)
        for name, documents in crds.items()
        for folder in (ROOT / "crds", CHART / "files" / "crds")  # a chart reads only its own folder
    }
    files[CHART / "files" / "workloads.yaml"] = f"# {NOTICE}\n" + yaml.safe_dump(_workloads(), default_flow_style=None)
    values = json.loads((CHART / "values.schema.json").read_text())
    values["properties"]["config"] = _known_keys(structural_schema(Config))
    files[CHART / "values.schema.json"] = json.dumps(values, indent=2) + "\n"
    return files | {ROOT / "docs" / "reference.md": "\n".join(_reference()) + "\n"}


def _known_keys(schema: Raw) -> Raw:
    """So that Helm refuses a misspelt key before it reaches the cluster. The operator checks the values."""
    if "items" in schema:
        return {"items": _known_keys(schema["items"])}
    keys = {name: _known_keys(each) for name, each in schema.get("properties", {}).items()}
    return {"additionalProperties": False, "properties": keys} if keys else {}


def _workloads() -> Raw:
    """What the chart's RBAC and its webhook need to know of the kinds of workload."""
    registry, verbs = Registry(), dict[tuple[str, str], dict[str, None]]()
    for right in workload_rights(registry):
        verbs.setdefault((right.group, right.resource), {})[right.verb] = None
    kinds = [kind for kind in registry.kinds if kind.is_reviewed]
    return {
        "rights": [
            {"apiGroups": [group], "resources": [name], "verbs": list(each)} for (group, name), each in verbs.items()
        ],
        "kinds": [
            {"apiVersion": kind.resource.api_version, "kind": kind.name, "plural": kind.resource.plural}
            for kind in kinds
        ],
    }


def rendered() -> dict[Path, str]:
    """deploy/, from the chart with its default values."""
    files: dict[Path, list[str]] = {}
    for document in render({}).split("---\n# Source: abreast/templates/")[1:]:
        name, _, text = document.partition("\n")
        if name != "crds.yaml":
            files.setdefault(ROOT / "deploy" / name, []).append(text.strip() + "\n")
    return {
        path: "# Generated from chart/ by `make generate`.\n" + "---\n".join(texts) for path, texts in files.items()
    }


def _reference() -> Iterator[str]:
    yield f"# Reference\n\n{NOTICE}"
    for crd in definitions():
        schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        yield from _section(crd["spec"]["names"]["kind"], schema["description"], schema)
    yield from _section("Configuration", "The YAML file for `abreast run --config`.", structural_schema(Config))
    yield "\n## Events\n\nA repeat raises the count of the first. Another scheduler's PodGroup gets its gang's phases."
    yield "A QoSNodeResource also gets the reason of each change of its conditions `Fresh` and `Overdrawn`."
    yield "\n| Reason | On | Meaning |\n|---|---|---|"
    yield from (f"| `{reason}` | {target} | {meaning} |" for reason, (target, meaning) in EVENTS.items())
    yield "\n## Metrics\n\n| Name | Type | Meaning |\n|---|---|---|"
    for metric in vars(metrics).values():
        if isinstance(metric, MetricWrapperBase):
            (family,) = metric.describe()
            yield f"| `{family.name}{'_total' * (family.type == 'counter')}` | {family.type} | {family.documentation} |"


def _section(title: str, about: str, schema: Raw) -> Iterator[str]:
    yield f"\n## {title}\n\n{about}\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|"
    yield from _rows("", schema)


def _rows(prefix: str, schema: Raw) -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        if "description" not in field:
            continue
        kind = ", ".join(field["enum"]) if "enum" in field else field.get("type", "quantity")
        plain_default = "default" in field and not isinstance(field["default"], dict)
        default = "required" if name in schema.get("required", ()) else ""
        default = f"`{json.dumps(field['default'])}`" if plain_default else default
        yield f"| `{prefix}{name}` | {kind} | {default} | {field['description']} |"
        if name != "gangDefaults":  # its fields are a PodGroup's
            yield from _rows(
                f"{prefix}{name}[]." if "items" in field else f"{prefix}{name}.", field.get("items", field)
            )


if __name__ == "__main__":
    for source in (generated, rendered):
        for path, content in source().items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
