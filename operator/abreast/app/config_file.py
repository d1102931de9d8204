"""Reads the configuration file."""

from pathlib import Path

from pydantic import ValidationError

from abreast.api.config import Config
from abreast.api.model import describe_error
from abreast.api.text import one_line
from abreast.app.yaml_files import load_documents
from abreast.kube.errors import SetupError


def load_config(path: Path | None) -> Config:
    try:
        return parse_config(path.read_bytes(), f"the configuration {path}") if path else Config()
    except OSError as error:
        raise SetupError(f"can't read the configuration {path}: {error.strerror}") from error


def parse_config(content: bytes, what: str) -> Config:
    documents = load_documents(content, what)
    if len(documents) > 1:
        raise SetupError(f"{what} holds {len(documents)} documents, not one")
    try:
        return Config.model_validate(documents[0] if documents else {}, by_name=False)
    except ValidationError as error:
        raise SetupError(one_line(f"{what} is wrong: {describe_error(error)}")) from error
