"""Reads and clears the nodes' records of failures, for `abreast nodes`."""

from collections.abc import Sequence

from abreast import clock
from abreast.api import names
from abreast.api.config import Config
from abreast.api.node import Node, parse_node
from abreast.api.node_health import NodeRecord, parse_record
from abreast.api.objects import Raw, timestamp
from abreast.api.text import did_you_mean
from abreast.gang import patches
from abreast.inquiry.dump import installed_config
from abreast.kube.client import Client
from abreast.kube.errors import SetupError
from abreast.kube.resources import NODES


async def read(client: Client, home: str, wanted: Sequence[str]) -> list[Raw]:
    """The nodes that are not healthy come first."""
    config = await installed_config(client, home) or Config()
    found = [_describe(node, config.health.bad_conditions) for node in await _nodes(client, wanted)]
    return sorted(found, key=lambda each: (each["state"] == "Healthy", not each["outcomes"], each["name"]))


async def forgive(client: Client, wanted: Sequence[str]) -> list[str]:
    """The time is noted, so that the pods which failed before it count no more."""
    for node in await _nodes(client, wanted):
        patch = patches.record_health(node, NodeRecord(forgiven_at=clock.now()))
        patch["metadata"]["labels"] = {names.QUARANTINED_LABEL: None}
        await client.patch_latest(NODES, node.key, patch)
    return [f"{name}'s record is cleared." for name in wanted]


async def _nodes(client: Client, wanted: Sequence[str]) -> list[Node]:
    nodes = {raw["metadata"]["name"]: parse_node(raw) async for raw in client.items(NODES)}
    for name in (name for name in wanted if name not in nodes):
        raise SetupError(f"there is no node {name}{did_you_mean(name, nodes)}")
    return [nodes[name] for name in dict.fromkeys(wanted or nodes)]


def _describe(node: Node, bad_conditions: dict[str, str]) -> Raw:
    record, standing = parse_record(node.record), node.standing
    is_out = standing.is_quarantined or standing.quarantined_for
    state = (
        "OnTrial"
        if standing.trial_size
        else "Quarantined"
        if is_out
        else "Suspected"
        if standing.suspected_by
        else "Healthy"
    )
    conditions = sorted(name for key, name in bad_conditions.items() if key in node.conditions)
    return {
        "name": node.name,
        "state": conditions[0] if conditions else state,
        "namespaces": []
        if standing.is_quarantined or conditions
        else sorted(standing.quarantined_for or standing.suspected_by),
        "trialAt": timestamp(record.quarantine.until) if record.quarantine and is_out else None,
        "outcomes": [each.to_raw() for each in record.outcomes],
    }
