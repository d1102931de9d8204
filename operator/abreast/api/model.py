"""Defines the base class of the pydantic models, and the parts that the CRDs share."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

import orjson
from pydantic import (
    AfterValidator,
    AwareDatetime,
    BaseModel,
    ConfigDict,
    ValidationError,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from abreast.api.objects import Raw
from abreast.api.quantity import QUANTITY_PATTERN, parse_milli
from abreast.api.text import did_you_mean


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


class Section(Model):
    # A misspelt key must not be ignored, nor `true` be read as 1.
    model_config = ConfigDict(extra="forbid", strict=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drop known keys whose value is null, which is how YAML reads a section with every line commented out."""
        known = {field.alias for field in cls.model_fields.values()}
        return {k: v for k, v in given.items() if v is not None or k not in known} if isinstance(given, dict) else given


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


def check_strictly(model: type[Model], fields: Raw, prefix: str = "") -> None:
    """Validate as kubectl and the API server do: reject an unknown field at any depth, and a number in quotes."""
    try:
        model.model_validate_json(orjson.dumps(fields), strict=True, extra="forbid", by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        field = prefix + ".".join(map(str, first["loc"]))
        if first["loc"][-1:] == ("str",):  # the first of a quantity's two types
            raise ValueError(f"{field.removesuffix('.str')}: write a quantity such as 500m, 4 or 16Gi") from error
        if first["type"] == "string_pattern_mismatch":
            text = str(first["input"])
            hint = "; write it in lower case" * bool(re.fullmatch(first["ctx"]["pattern"], text.lower()))
            raise ValueError(f"{field}: {text[:80]!r} is not a valid name{hint}") from error
        if first["type"].startswith(("datetime", "timezone")):
            raise ValueError(f"{field}: write a time with its zone, as in 2027-01-08T09:00:00Z") from error
        if first["type"] == "list_type":
            raise ValueError(f"{field}: write a list, as in [a, b]") from error
        if first["type"] != "extra_forbidden":
            hint = ", the number of seconds" * (first["type"] == "int_type" and field.endswith("Seconds"))
            raise ValueError(f"{field}: {first['msg']}{hint}") from error
        known = [each.alias or "" for each in model.model_fields.values()] if len(first["loc"]) == 1 else []
        raise ValueError(f"unknown field {field}{did_you_mean(str(first['loc'][-1]), known)}") from error
