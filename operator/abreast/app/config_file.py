"""Reads the configuration file."""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from abreast.api.config import Config
from abreast.api.model import describe_error
from abreast.gang.words import one_line
from abreast.kube.errors import SetupError


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, which would silently replace the first."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: Path | None) -> Config:
    if path is None:
        return Config()
    try:
        # As bytes, so that a byte-order mark is understood.
        documents = [each for each in yaml.load_all(path.read_bytes(), _Loader) if each is not None]
        if len(documents) > 1:
            raise SetupError(f"the configuration {path} holds {len(documents)} documents, not one")
        return Config.model_validate(documents[0] if documents else {}, by_name=False)
    except OSError as error:
        raise SetupError(f"can't read the configuration {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(one_line(f"the configuration {path} is wrong at line {line}: {error.problem}")) from error
    except (yaml.YAMLError, ValueError) as error:
        problem = describe_error(error) if isinstance(error, ValidationError) else str(error)
        raise SetupError(one_line(f"the configuration {path} is wrong: {problem}")) from error
