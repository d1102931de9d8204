"""Asks the operator, by creating a Question and waiting for its status."""

import asyncio
import contextlib
import uuid

import orjson

from abreast import clock
from abreast.api.objects import Key, Raw, Record, identity
from abreast.api.question import MAX_ARGUMENTS, Command, unpack
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, RefusedError, SetupError, StaleError
from abreast.kube.resources import QUESTIONS, SELF_REVIEWS

_SECONDS_TO_ACCEPT = 5
_SECONDS_TO_ANSWER = 120


class NoAnswerError(SetupError):
    """The operator could not be asked, or is not there."""


async def ask(client: Client, home: str, namespace: str, command: Command, arguments: Raw) -> Raw:
    """Asks in the operator's namespace, where the answer names everything, or else in `namespace`."""
    if len(text := orjson.dumps(arguments).decode()) > MAX_ARGUMENTS:
        raise NoAnswerError(f"the operator takes at most {MAX_ARGUMENTS // 1024} KiB of manifests at once")
    # Nobody else can guess the name, and tenants may not list Questions.
    name, spec = f"{command.lower()}-{uuid.uuid4().hex}", {"command": command, "arguments": text}

    async def create(where: str) -> Record:
        body = {"metadata": Key(where, name)._asdict(), "spec": spec}
        return Record(**identity(await client.create(QUESTIONS, body)))

    try:
        try:
            question = await create(home)
        except (RefusedError, StaleError):
            question = await create(namespace)
    except (RefusedError, StaleError) as error:
        raise NoAnswerError(
            f"the operator can't be asked in the namespace {namespace} (-n names another): {error}"
        ) from error
    try:
        return await _wait(client, question)
    finally:
        with contextlib.suppress(ApiError):
            await client.delete(QUESTIONS, question, any_version=True)


async def who_am_i(client: Client) -> str:
    return str((await client.create(SELF_REVIEWS, {}))["status"]["userInfo"].get("username", ""))


async def _wait(client: Client, question: Record) -> Raw:
    began = clock.monotonic()
    while True:
        await asyncio.sleep(min(0.02 + (clock.monotonic() - began) / 10, 0.5))
        status = (await client.get(QUESTIONS, question.key)).get("status", {})
        if "answer" in status:
            return unpack(status["answer"])
        if "error" in status:
            raise SetupError(status["error"])
        waited = clock.monotonic() - began
        if waited > _SECONDS_TO_ANSWER:
            raise NoAnswerError(
                f"the operator has the question, but is too busy to answer within {_SECONDS_TO_ANSWER}s"
            )
        if waited > _SECONDS_TO_ACCEPT and not status.get("accepted"):
            raise NoAnswerError(
                f"no operator answers within {_SECONDS_TO_ACCEPT}s: none leads, or it is very busy "
                "(`kubectl abreast doctor` checks it)"
            )
