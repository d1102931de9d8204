"""Answers the kubectl plugin's Questions from the cache: one at a time, in a fork, with the namespaces taking turns."""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from aiolimiter import AsyncLimiter

from abreast import metrics
from abreast.api.objects import Raw
from abreast.api.question import TOO_MUCH, Question, QuestionSpec, QuestionStatus
from abreast.cluster.cache import Cache
from abreast.control.runtime.forked import in_fork
from abreast.control.scheduler.gangs import GangCache
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, RefusedError, StaleError
from abreast.kube.resources import QUESTIONS

logger = logging.getLogger(__name__)

Answerer = Callable[[Cache, GangCache, QuestionSpec, str, dict[str, list[Raw]]], QuestionStatus]
"""Its last arguments are the asker's namespace, and by kind the objects that a plan needs and the cache lacks."""

_A_MINUTE = 60  # for each namespace
_MOST_WAITING = 10  # likewise
_SECONDS_TO_ANSWER = 30
_ACCEPT_AFTER = 1
_KEPT_SECONDS, _REFUSAL_KEPT_SECONDS = 60, 15


@dataclass
class _Asker:
    limiter: AsyncLimiter = field(default_factory=partial(AsyncLimiter, _A_MINUTE))
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    waiting: int = 0


class QuestionController:
    def __init__(self, client: Client, cache: Cache, gang_cache: GangCache, answerer: Answerer) -> None:
        """`client` must have a rate limit of its own, so that questions use up none of the scheduler's."""
        self._client, self._cache, self._gang_cache, self._answerer = client, cache, gang_cache, answerer
        self._askers: dict[str, _Asker] = {}  # by namespace
        self._turn = asyncio.Lock()

    async def run(self) -> None:
        store, serving = self._cache.questions, dict[str, asyncio.Task[None]]()

        def changed(old: Question | None, new: Question | None) -> None:
            if new and not old:
                serving[new.uid] = tasks.create_task(self._serve(new))
            elif old and not new:
                serving.pop(old.uid).cancel()

        async with asyncio.TaskGroup() as tasks:
            store.on_change.append(changed)
            try:
                for question in store.records.values():
                    changed(None, question)
                await asyncio.Event().wait()
            finally:
                store.on_change.remove(changed)

    async def _serve(self, question: Question) -> None:
        """Answers the Question, and later deletes it in case the asker was interrupted before doing so."""
        seconds = _KEPT_SECONDS
        try:
            if not question.is_answered and not await self._reply(question):
                seconds = _REFUSAL_KEPT_SECONDS
        except ApiError as error:
            logger.debug("The Question %s has no answer: %r", question.key, str(error))
        while True:
            await asyncio.sleep(seconds)
            with contextlib.suppress(ApiError):
                await self._client.delete(QUESTIONS, question, any_version=True)

    async def _reply(self, question: Question) -> bool:
        """Returns False if it is refused."""
        known = self._cache.occupancy.namespaces
        self._askers = {namespace: each for namespace, each in self._askers.items() if namespace in known}
        asker = self._askers.setdefault(question.namespace, _Asker())
        is_refused = asker.waiting >= _MOST_WAITING or not asker.limiter.has_capacity()
        metrics.QUESTIONS.labels("Refused" if is_refused else "Accepted").inc()
        if is_refused:
            limits = f"{_A_MINUTE} questions a minute, and {_MOST_WAITING} at once"
            error = f"the namespace {question.namespace} may ask {limits}; try again in a moment"
            async with asker.turn:  # so that a flood holds up no other namespace
                await self._write(question, QuestionStatus(error=error))
            return False
        await asker.limiter.acquire()
        asker.waiting += 1
        answering = asyncio.create_task(self._answer(question, asker))
        try:
            if not (await asyncio.wait([answering], timeout=_ACCEPT_AFTER))[0]:
                await self._write(question, QuestionStatus(accepted=True))
            await self._write(question, await answering)
            return True
        finally:
            asker.waiting -= 1
            answering.cancel()

    async def _answer(self, question: Question, asker: _Asker) -> QuestionStatus:
        async with asker.turn, self._turn:
            spec = QuestionSpec.model_validate((await self._client.get(QUESTIONS, question.key))["spec"])
            more = await self._references() if spec.command == "Plan" else {}
            await self._gang_cache.give_way()

            def work() -> bytes:
                status = self._answerer(self._cache, self._gang_cache, spec, question.namespace, more)
                return status.model_dump_json().encode()

            if result := await in_fork(work, _SECONDS_TO_ANSWER):
                return QuestionStatus.model_validate_json(result)
        limits = f"{_SECONDS_TO_ANSWER}s and 1 GiB"
        return QuestionStatus(error=f"the operator found no answer within {limits}, or has logged an error; {TOO_MUCH}")

    async def _references(self) -> dict[str, list[Raw]]:
        found = {}
        for resource in self._cache.kinds.references:
            with contextlib.suppress(StaleError, RefusedError):  # the cluster does not serve the kind
                found[resource.kind] = [each async for each in self._client.items(resource)]
        return found

    async def _write(self, question: Question, status: QuestionStatus) -> None:
        patch = {"metadata": {"uid": question.uid}, "status": status.to_raw() | {"accepted": True}}
        await self._client.patch_latest(QUESTIONS, question.key, patch, "status")
