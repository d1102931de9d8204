"""Values that a CRD's schema accepts, with its extremes among the likeliest."""

import re

from hypothesis import strategies as st

_TEXTS = ["a", "default", "", "nvidia.com/gpu", "cpu", "memory", "pods", "x" * 63, "\n\x00\u202e", "*,"]
_QUANTITIES = [0, 1, 8, 2**63 - 1, "0", "1n", "0.1Gi", "8", "9Ei", "1e999", "1e-999", ".5"]
_TIMES = ["0001-01-01T00:00:00+23:59", "1970-01-01T00:00:00Z", "2026-01-01T00:00:01Z", "9999-12-31T23:59:59-23:59"]


def values_of(schema):
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if schema.get("x-kubernetes-int-or-string"):
        return st.sampled_from(_QUANTITIES)
    match schema["type"]:
        case "boolean":
            return st.booleans()
        case "integer":
            low, high = schema.get("minimum", -(2**63)), schema.get("maximum", 2**63 - 1)
            return st.sampled_from([n for n in (1, 2, 1, 2, 3, low, high) if low <= n <= high])
        case "string":
            return st.sampled_from(_TIMES if schema.get("format") == "date-time" else _texts(schema))
        case "array":
            return st.lists(values_of(schema["items"]), max_size=2)
    if "additionalProperties" in schema:
        return st.dictionaries(st.sampled_from(_TEXTS), values_of(schema["additionalProperties"]), max_size=2)
    fields = {name: values_of(each) for name, each in schema["properties"].items()}
    required = {name: fields.pop(name) for name in schema.get("required", ())}
    # A few fields at a time, or one of them would nearly always keep the gang from being planned.
    chosen = st.lists(st.sampled_from(sorted(fields)), max_size=4, unique=True) if fields else st.just([])
    return chosen.flatmap(lambda names: st.fixed_dictionaries(required | {name: fields[name] for name in names}))


def _texts(schema):
    sized = (text for text in _TEXTS if schema.get("minLength", 0) <= len(text) <= schema.get("maxLength", 10**6))
    return [text for text in sized if re.search(schema.get("pattern", ""), text)]
