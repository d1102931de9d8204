"""Checks a manifest's fields against the Kubernetes client's models, as the API server would on `kubectl apply`."""

from kubernetes.aio.client import models
from pydantic import ValidationError

from abreast.api.objects import Raw

# Only these errors and unknown fields are reported. Many other errors are false: the models reject a number where the
# API server accepts a number or a string.
_PROBLEMS = {"list_type": "must be a list, with a dash before each item", "dict_type": "must be a mapping"}
_PROBLEMS["model_type"] = _PROBLEMS["dict_type"]


def check_fields(kind: str, body: Raw) -> None:
    try:
        getattr(models, f"V1{kind}").model_validate(body, by_name=False)
    except ValidationError as error:
        for each in error.errors():
            field = ".".join(map(str, each["loc"]))
            if each["type"] == "extra_forbidden":
                raise ValueError(f"unknown field {field}") from error
            if each["type"] in _PROBLEMS:
                raise ValueError(f"{field} {_PROBLEMS[each['type']]}") from error
