"""Keeps each Flavor's status and metrics up to date, and warns of flavors that select no node, or the same ones."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from abreast import metrics
from abreast.api.events import Event
from abreast.api.flavor import Flavor, FlavorStatus
from abreast.api.model import condition
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.api.scope import flavor_scope, within
from abreast.api.selectors import equalities
from abreast.api.text import count, did_you_mean
from abreast.cluster.cache import Cache
from abreast.cluster.store import Store, either
from abreast.control.controllers.gauges import Gauges
from abreast.control.runtime.controller import Controller, KeysOf
from abreast.control.runtime.workqueue import Step
from abreast.kube.client import Client
from abreast.kube.events import Recorder
from abreast.kube.resources import FLAVORS
from abreast.placement.nodes import Mask, NodeTable
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.tree import ROOT


class FlavorController(Controller[Key]):
    """Reconciles every Flavor in each batch, since one may take nodes from another."""

    pause = 1

    def __init__(self, client: Client, cache: Cache, recorder: Recorder) -> None:
        super().__init__()
        self._client, self._cache, self._recorder = client, cache, recorder
        self._shares: Shares | None = None
        self._selected: dict[str, Mask] = {}
        self._gauges = Gauges()

    def close(self) -> None:
        self._gauges.clear()

    def on_plan(self, shares: Shares) -> None:
        if shares.tree.flavors or (self._shares and self._shares.tree.flavors):
            self.queue.wake()
        self._shares = shares

    def watches(self) -> Iterable[tuple[Store[Any], KeysOf[Key]]]:
        yield self._cache.flavors, lambda old, new: [either(old, new).key]

    def keys_to_reconcile(self, due: list[Key]) -> Iterable[Key]:
        shares, nodes = self._shares, self._cache.occupancy.table
        for record, error in self._cache.flavors.malformed.values():
            self._recorder.post(FLAVORS, record, Event("InvalidFlavor", error, warning=True), once=True)
        if shares is None or nodes is None or shares.tree.declared is not self._cache.queue_tree:
            return ()
        self._selected = {
            name: nodes.selected(equalities(each.node_selector)) for name, each in shares.tree.flavors.items()
        }
        usable = {(name,): within(flavor_scope(name), shares.usable) for name in shares.tree.flavors}
        self._gauges.publish(metrics.FLAVOR_CAPACITY, usable, shares)
        return self._cache.flavors.records

    def reconcile(self, key: Key, now: datetime) -> Step | None:
        flavor, shares, nodes = self._cache.flavors.records[key], self._shares, self._cache.occupancy.table
        assert shares is not None
        assert nodes is not None
        if mistake := self._mistake(flavor, nodes):
            self._recorder.post(FLAVORS, flavor, Event(mistake.reason, mistake.message, warning=True), once=True)
        valid, scope = mistake or Cause(reason="NoMistake", message=""), flavor_scope(key.name)
        # A claim that several gangs share is charged to each, so their sum may be more than is in use.
        capacity, allocated = (
            {name: format_amount(name, amount) for name, amount in within(scope, each).items() if amount}
            for each in (shares.usable, shares.shown(ROOT) & Counter(shares.in_use))
        )
        earlier = [mask for name, mask in self._selected.items() if name < key.name]
        status = FlavorStatus(
            nodes=int((self._selected[key.name] & ~np.any(earlier, axis=0)).sum()),
            capacity=capacity,
            allocated=allocated,
            conditions=[
                condition(
                    flavor.status.conditions, "Valid", not mistake, valid.reason, valid.message, flavor.generation, now
                )
            ],
        )
        return partial(self._record, flavor, status) if status != flavor.status else None

    def _mistake(self, flavor: Flavor, nodes: NodeTable) -> Cause | None:
        own = self._selected[flavor.name]
        for name, theirs in self._selected.items():
            if name != flavor.name and (both := int((own & theirs).sum())):
                nodes_of_both = f"{count(both, 'node')} with the labels of both it and the flavor {name}"
                message = f"the flavor {min(name, flavor.name)}, as the first by name, gets {nodes_of_both}"
                return Cause(reason="FlavorsOverlap", message=message)
        if own.any() or not len(nodes):
            return None
        for label, value in sorted(flavor.spec.node_selector.items()):
            if value not in (values := nodes.label(label)[0]):
                hint = (
                    did_you_mean(value, filter(None, values))
                    if len(values) > 1
                    else did_you_mean(label, nodes.nodes[-1].labels)
                )
                return Cause(reason="NoNodes", message=f"no node has the label {label}={value}{hint}")
        return Cause(reason="NoNodes", message="no node has all its labels")

    async def _record(self, flavor: Flavor, status: FlavorStatus) -> None:
        self._cache.flavors.update(await self._client.replace_status(FLAVORS, flavor, status.to_raw()))
