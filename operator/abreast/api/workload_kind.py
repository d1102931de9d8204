"""The description of a kind of workload: where its objects keep their suspend field, templates, counts and outcome."""

import math
from typing import Annotated

import jmespath
from jmespath.functions import Functions, signature
from pydantic import AfterValidator, Field

from abreast.api.model import Section
from abreast.api.objects import Raw, conditions_of, is_true
from abreast.api.resource import Resource


class _Functions(Functions):
    @signature({"types": ["array-number"]})
    def _func_product(self, numbers: list[int]) -> int:
        return math.prod(numbers)

    @signature({"types": ["object"]}, {"types": ["string"]})
    def _func_condition(self, raw: Raw, kind: str) -> bool:
        return is_true(conditions_of(raw), kind)


FUNCTIONS = _Functions()


def _compiles(text: str) -> str:
    nodes = [jmespath.compile(text).parsed]
    while nodes:  # JMESPath itself would find an unknown function only on calling it
        node = nodes.pop()
        if node["type"] == "function_expression" and node["value"] not in FUNCTIONS.FUNCTION_TABLE:
            raise ValueError(f"there is no function {node['value']}")
        nodes += [each for each in node["children"] if isinstance(each, dict)]
    return text


def _is_false_at_first(text: str) -> str:
    if jmespath.search(text, {}, jmespath.Options(custom_functions=FUNCTIONS)):
        raise ValueError("it is true of a workload with no status; JMESPath writes a text in 'single quotes'")
    return text


Expression = Annotated[str, AfterValidator(_compiles)]
"""A JMESPath expression."""
Ending = Annotated[Expression, AfterValidator(_is_false_at_first)]
FieldPath = Annotated[str, Field(pattern=r"^[\w-]+(\.([\w-]+|\*))*$")]
"""The names of fields, separated by dots."""


class PodSetDescription(Section):
    path: FieldPath = "spec"
    """Where the set is. A `*` stands for each entry of a list or a map, and each is a set. The expressions below see
    the workload's fields, the set as `set`, and its key in the map as `key`."""
    template: FieldPath = "template"
    """Where in the set its pod template is."""
    role: Expression = "key"
    """Its name, which is its members' role, in lower case."""
    count: Expression = "set.replicas"
    """How many pods it has. Null means 1. `product([a, b])` multiplies."""
    first: Expression | None = None
    """How many of them are created at the start. The others come once those run. Absent or null: all."""
    least: Expression | None = None
    """How few it may scale itself down to. Once it has run, its gang needs no more. Absent or null: its count."""
    when: Expression | None = None
    """Whether the workload has this set. Absent: always."""
    default_template: Expression | None = None
    """The template that the controller uses if the set has none."""


class KindDescription(Section):
    api_version: str = Field(pattern=r"^[a-z0-9.-]+/[a-z0-9]+$")
    """Such as kubeflow.org/v1."""
    kind: str = Field(pattern=r"^[A-Z][A-Za-z0-9]{0,62}$")
    """Such as PyTorchJob."""
    plural: str | None = Field(None, pattern=r"^[a-z][a-z0-9-]*$")
    """The resource's name. Absent: the kind in lower case, and an s."""
    pod_sets: list[PodSetDescription] = [PodSetDescription()]
    """Its pod templates, each with a count. Absent: spec.template and spec.replicas."""
    suspend: FieldPath | None = None
    """The field that suspends it. Without one its pods wait at the gate, and are evicted to stop it."""
    suspendable: Expression | None = None
    """Whether this one may be suspended. Absent: always."""
    suspended: Expression | None = None
    """Whether its controller has acted on a suspension. Absent: once its pods are gone."""
    succeeded: Ending | None = None
    """Whether it has ended well. `condition(@, 'Complete')` says whether that condition is True."""
    failed: Ending | None = None
    """Whether it has failed."""
    deadline: Expression | None = None
    """Its own time limit, which runs while it is not suspended."""
    keeps_succeeded: bool = False
    """Whether a pod that has succeeded is not run again after a suspension."""
    child: str | None = None
    """The kind of a workload that it creates, whose pod sets count as its own."""
    name_label: str | None = None
    """The pod label with the workload's name. It is needed to make one gang of pods that wait at the gate, unless
    the kind has one pod set and owns its pods."""
    owned_through: list[str] = []
    """The kinds, such as Job, that own some of its pods for it."""
    role_label: str | None = None
    """The pod label with the set's name. Absent: Abreast labels the templates."""
    rank_labels: list[str] = []
    """The pod labels that hold a member's rank."""

    @property
    def resource(self) -> Resource:
        return Resource(self.api_version, self.plural or f"{self.kind.lower()}s", self.kind)
