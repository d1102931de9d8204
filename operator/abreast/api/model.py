"""Defines the base class of the pydantic models, and the parts that the CRDs share."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, ValidationError, WithJsonSchema
from pydantic.alias_generators import to_camel

from abreast.api.objects import Raw
from abreast.api.quantity import QUANTITY_PATTERN, parse_milli


class Model(BaseModel):
    """Fields are camelCase on the wire, and their docstrings are what `kubectl explain` shows."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
        defer_build=True,  # building schemas on first use makes commands start sooner
    )

    def to_raw(self) -> Raw:
        return self.model_dump(mode="json", exclude_none=True)


def _checked(quantity: str | int) -> str | int:
    parse_milli(quantity)
    return quantity


Quantity = Annotated[
    str | int,
    AfterValidator(_checked),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": QUANTITY_PATTERN, "minimum": 0}),
]


class Condition(Model):
    type: str
    """The aspect that this condition reports."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """Why, as one CamelCase word."""
    message: str = ""
    """Why, in a sentence."""
    last_transition_time: AwareDatetime
    """When the status last changed."""
    observed_generation: int = 0
    """The generation of the spec that this condition is about."""


def condition(
    before: list[Condition], kind: str, holds: bool, reason: str, message: str, generation: int, now: datetime
) -> Condition:
    """Build a condition, keeping the lastTransitionTime from `before` unless the status has changed."""
    status: Literal["True", "False"] = "True" if holds else "False"
    times = (old.last_transition_time for old in before if (old.type, old.status) == (kind, status))
    return Condition(
        type=kind,
        status=status,
        reason=reason,
        message=message,
        last_transition_time=next(times, now.replace(microsecond=0)),
        observed_generation=generation,
    )


def describe_error(error: Exception) -> str:
    """Describe an error in one line. For a validation error, name each invalid field."""
    if not isinstance(error, ValidationError):
        return f"{type(error).__name__}: {error}"
    return "; ".join(f"{'.'.join(map(str, each['loc']))}: {each['msg']}".removeprefix(": ") for each in error.errors())
