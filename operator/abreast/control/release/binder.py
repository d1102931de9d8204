"""Runs the bind plugins for direct binding: reserve, bind volumes, pre-bind, bind, post-bind, or unreserve on failure.

The binder does not wait for volumes. It returns to the cycle, which checks the plan again before the members are bound.
"""

import asyncio
import logging
from collections.abc import Sequence
from typing import Any

from abreast.api.objects import Key
from abreast.cluster.cache import Cache
from abreast.control.bind_plugin import Binding, BindPlugin
from abreast.control.release.actions import Bind
from abreast.control.release.spans import Trace
from abreast.control.release.stock_binding import StockBinding
from abreast.kube.batch import for_each
from abreast.kube.client import Client
from abreast.kube.errors import ApiError, NotLeaderError, RefusedError

logger = logging.getLogger(__name__)

_HOOK_SECONDS = 60


class Binder:
    def __init__(self, client: Client, cache: Cache, plugins: Sequence[type[BindPlugin]]) -> None:
        self._cache, self._stock = cache, StockBinding(client, cache)
        self._plugins = [*(plugin(client) for plugin in plugins), self._stock]
        # Members that are reserved and not yet bound: by gang, then UID.
        self.reserved: dict[Key, dict[str, Binding]] = {}

    async def bind(self, action: Bind, trace: Trace) -> None:
        gang, bindings, now = action.gang, action.bindings, action.now
        reserved = self.reserved.setdefault(gang, {})
        new = [each for each in bindings if each.pod.uid not in reserved]
        reserved.update((each.pod.uid, each) for each in new)
        self._stock.grants[gang] = action.grant
        try:
            await self._phase("reserve", new, trace)
            await self._phase("bind_volumes", [each for each in bindings if each.volumes], trace)
            await self._phase("pre_bind", now, trace)
            await self._phase("bind", now, trace)
        except Exception:
            await self.finish(gang, list(reserved.values()), trace)
            raise
        finally:
            del self._stock.grants[gang]
        await self.finish(gang, now, trace, all_bound=True)

    async def finish(self, gang: Key, bindings: Sequence[Binding], trace: Trace, *, all_bound: bool = False) -> None:
        """Runs post-bind for the members that are bound, and unreserve for the others."""
        reserved, pods = self.reserved[gang], self._cache.pods.by_uid
        ends: dict[str, list[Binding]] = {"post_bind": [], "unreserve": []}
        for each in bindings:
            del reserved[each.pod.uid]
            is_bound = all_bound or (each.pod.uid in pods and pods[each.pod.uid].node == each.node)
            ends["post_bind" if is_bound else "unreserve"].append(each)
        if not reserved:
            del self.reserved[gang]
        for hook, some in ends.items():
            await self._phase(hook, some, trace)

    async def _phase(self, hook: str, bindings: Sequence[Binding], trace: Trace) -> None:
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
