"""Defines the Question custom resource, through which the kubectl plugin asks the operator."""

import base64
import gzip
from dataclasses import dataclass
from typing import Literal

import orjson
from pydantic import Field

from abreast.api.model import Model
from abreast.api.objects import Raw, Record, identity

Command = Literal["Why", "Plan", "Queues", "Top", "Usage", "Overview", "Gang"]
MAX_ARGUMENTS = 2**19
MAX_ANSWER = 900_000  # with the arguments, it stays within what etcd takes
TOO_MUCH = "ask about less, or have an administrator answer from a dump, with --from"


class QuestionSpec(Model):
    command: Command
    """The command that asks."""
    arguments: str = Field("{}", max_length=MAX_ARGUMENTS)
    """Its arguments, as JSON."""


class QuestionStatus(Model):
    accepted: bool | None = None
    """Whether an operator has taken it."""
    answer: str | None = None
    """JSON, in gzip and then base64."""
    error: str | None = None
    """Why there is no answer."""


class QuestionResource(Model):
    """A Question is how `kubectl abreast` asks the operator, and lasts a minute at most once it is answered. The answer
    names nothing of another namespace, unless it is asked in the operator's own."""

    spec: QuestionSpec
    """What is asked."""
    status: QuestionStatus = QuestionStatus()
    """The answer. Only the operator writes it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Question(Record):
    """It has neither the arguments nor the answer, so that a flood of them takes little memory."""

    is_answered: bool


def parse_question(raw: Raw) -> Question:
    return Question(**identity(raw), is_answered=bool(raw.get("status", {}).keys() & {"answer", "error"}))


def pack(answer: Raw) -> str:
    return base64.b64encode(gzip.compress(orjson.dumps(answer), compresslevel=6)).decode()


def unpack(text: str) -> Raw:
    answer: Raw = orjson.loads(gzip.decompress(base64.b64decode(text)))
    return answer
