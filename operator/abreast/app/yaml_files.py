"""Reads hand-written YAML and JSON files, allowing for different encodings and giving one-line errors."""

import json
from typing import Any

import yaml

from abreast.api.text import one_line
from abreast.api.yaml_text import load_yaml
from abreast.kube.errors import SetupError


def load_documents(content: bytes, what: str) -> list[Any]:
    """Return the file's non-empty documents. `what` names the file in error messages."""
    try:
        text = content.decode(json.detect_encoding(content))  # detected from the byte-order mark
        return [each for each in _json_stream(text) or load_yaml(text) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(one_line(f"{what} is wrong at line {line}: {error.problem}")) from error
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise SetupError(f"{what} is wrong at line {line}: it is not UTF-8") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise SetupError(one_line(f"{what} is wrong: {error}")) from error


def _json_stream(text: str) -> list[Any]:
    """Parse a sequence of JSON values, or return an empty list if the text is not JSON.

    The YAML parser can't do this, because JSON may contain tabs and one value after another.
    """
    decoder, values = json.JSONDecoder(object_pairs_hook=_without_repeats), []
    try:
        while text := text.lstrip():
            value, end = decoder.raw_decode(text)
            values.append(value)
            text = text[end:]
    except json.JSONDecodeError:
        return []
    return values


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"{next(key for key in keys if keys.count(key) > 1)} is given twice")
    return fields
