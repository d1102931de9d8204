"""Direct binding: reserve, bind volumes, pre-bind, bind and post-bind, and unreserve on any failure.

It does not wait for volumes. It returns to the cycle, which checks the plan again before the members are bound.
"""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from abreast.api.grant import Grant
from abreast.api.objects import Key
from abreast.cluster.cache import Cache
from abreast.control.bind_plugin import Binding, BindPlugin
from abreast.control.release.spans import Trace
from abreast.control.release.state import GangState
from abreast.control.release.stock_binding import StockBinding
from abreast.control.runtime.workqueue import Step
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, NotLeaderError, RefusedError
from abreast.placement.demand import VolumeChoice

logger = logging.getLogger(__name__)

_HOOK_SECONDS = 60


class Binder:
    def __init__(self, client: Client, cache: Cache, plugins: Sequence[type[BindPlugin]]) -> None:
        self._cache, self._stock = cache, StockBinding(client, cache)
        self._plugins = [*(plugin(client) for plugin in plugins), self._stock]
        self._reserved: dict[Key, dict[str, Binding]] = {}  # by gang, then UID

    def settle(self, gang: Key, assigned: Mapping[str, str]) -> Step | None:
        """Ends the reservations that the plan has dropped, or whose binding turns out to have landed."""
        ended = [each for uid, each in self._reserved.get(gang, {}).items() if assigned.get(uid) != each.node]
        return partial(self._finish, gang, ended, Trace()) if ended else None

    def next(self, state: GangState, terms: Grant) -> Step | None:
        gang, placement = state.assessment.gang, state.placement
        volumes: dict[str, list[VolumeChoice]] = {}
        for choice in placement.volumes:
            volumes.setdefault(choice.pod, []).append(choice)
        bindings = [
            Binding(pod, placement.assigned[pod.uid], tuple(volumes.get(pod.uid, ())))
            for pod in gang.waiting
            if pod.direct and pod.uid in placement.assigned
        ]
        now = [] if placement.volumes else [each for each in bindings if each.pod.uid in placement.wave]
        reserved = self._reserved.get(gang.key, {})
        is_prepared = all(each.pod.uid in reserved for each in bindings)
        if is_prepared and not now and all(map(self._stock.is_started, placement.volumes)):
            return None
        return partial(self._bind, gang.key, terms, bindings, now, state.trace)

    async def _bind(self, gang: Key, terms: Grant, bindings: list[Binding], now: list[Binding], trace: Trace) -> None:
        reserved = self._reserved.setdefault(gang, {})
        new = [each for each in bindings if each.pod.uid not in reserved]
        reserved.update((each.pod.uid, each) for each in new)
        self._stock.terms[gang] = terms
        try:
            await self._phase("reserve", new, trace)
            await self._phase("bind_volumes", [each for each in bindings if each.volumes], trace)
            await self._phase("pre_bind", now, trace)
            await self._phase("bind", now, trace)
        except Exception:
            await self._finish(gang, list(reserved.values()), trace)
            raise
        finally:
            del self._stock.terms[gang]
        await self._finish(gang, now, trace, all_bound=True)

    async def _finish(self, gang: Key, bindings: list[Binding], trace: Trace, *, all_bound: bool = False) -> None:
        reserved, pods = self._reserved[gang], self._cache.pods.by_uid
        ends: dict[str, list[Binding]] = {"post_bind": [], "unreserve": []}
        for each in bindings:
            del reserved[each.pod.uid]
            is_bound = all_bound or (each.pod.uid in pods and pods[each.pod.uid].node == each.node)
            ends["post_bind" if is_bound else "unreserve"].append(each)
        if not reserved:
            del self._reserved[gang]
        for hook, some in ends.items():
            await self._phase(hook, some, trace)

    async def _phase(self, hook: str, bindings: list[Binding], trace: Trace) -> None:
        plugins = [each for each in self._plugins if getattr(type(each), hook) is not getattr(BindPlugin, hook)]

        async def run(binding: Binding) -> None:
            for plugin in reversed(plugins) if hook == "unreserve" else plugins:
                if await self._call(plugin, hook, binding) and hook == "bind":
                    return

        if plugins and bindings:
            with trace.phase("reserve_plugins" if hook == "reserve" else hook):
                await for_each(bindings, run)

    async def _call(self, plugin: BindPlugin, hook: str, binding: Binding) -> Any:
        if plugin is self._stock:
            return await getattr(plugin, hook)(binding)
        try:
            async with asyncio.timeout(_HOOK_SECONDS):
                return await getattr(plugin, hook)(binding)
        except Exception as error:
            words = f"the plugin {type(plugin).__name__} failed in {hook} for {binding.pod.name}: {error!r}"
            if hook in ("post_bind", "unreserve"):
                logger.warning("%s", words)
                return None
            if isinstance(error, ApiError | NotLeaderError):
                raise
            raise RefusedError(0, words) from error
