"""Proposes, for `abreast init`, the Flavors and Queues that share a cluster's accelerators among teams."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from abreast.api import names
from abreast.api.flavor import NO_FLAVOR, FlavorSpec, flavor_of
from abreast.api.node import Node
from abreast.api.objects import Raw
from abreast.api.podgroup import MAX_FLAVORS
from abreast.api.selectors import parse_toleration
from abreast.api.text import agree, count, did_you_mean, first_few
from abreast.inquiry.accelerators import accelerators_on, cache_of, nodes_of
from abreast.inquiry.dump import Dump
from abreast.inquiry.new_flavors import lasting_taints, new_flavors
from abreast.kube.errors import SetupError
from abreast.placement.devices.catalog import UNCOUNTED


class Proposal(NamedTuple):
    objects: list[Raw]
    flavors: list[str]  # a line on what each flavor has
    warnings: list[str]


def propose(dump: Dump, teams: Mapping[str, int], label: str | None) -> Proposal:
    """`teams` has each team's weight. `label` tells the models apart, in place of the well-known ones."""
    cache = cache_of(dump.objects)
    nodes, existing = nodes_of(cache), cache.queue_tree.flavors
    equipped = [node for node in nodes if accelerators_on(node)]
    if label and equipped and not any(label in node.labels for node in equipped):
        known = {key for node in equipped for key in node.labels}
        raise SetupError(f"no node with accelerators has the label {label}{did_you_mean(label, known)}")
    new = new_flavors(nodes, existing, _names(dump, "Flavor"), label)
    specs = existing | new
    if len(specs) > MAX_FLAVORS:
        raise SetupError(
            f"that makes {len(specs)} Flavors, and a Queue may list {MAX_FLAVORS}; name a coarser label with --label"
        )
    members: dict[str, list[Node]] = {name: [] for name in (*specs, NO_FLAVOR)}
    for node in equipped:
        members[flavor_of(node.labels, specs)].append(node)
    totals = {name: _total(members[name]) for name in specs}
    # Even a Flavor with no accelerators is listed, since a queue that lists flavors can use no other.
    order = sorted(specs, key=lambda name: (-totals[name].total(), name))
    shares = {name: {key: split(n, teams) for key, n in sorted(totals[name].items())} for name in order}

    objects = [_object("Flavor", name, _spec_of(new[name])) for name in order if name in new]
    objects += [_queue(team, weight, shares) for team, weight in teams.items()]
    warnings = [
        *_on_left_out(nodes, equipped, members[NO_FLAVOR], label, has_flavors=bool(specs)),
        *(each for name in order for each in _on_flavor(name, specs[name], members[name], shares[name])),
        *_on_existing(dump, teams),
    ]
    lines = [_describe(name, members[name], totals[name], is_new=name in new) for name in order]
    return Proposal(objects, lines, warnings)


def split(total: int, weights: Mapping[str, int]) -> dict[str, int]:
    """Splits by weight into whole numbers that add up. What is left goes to the largest remainders, in turn."""
    whole = sum(weights.values())
    parts = {team: total * weight // whole for team, weight in weights.items()}
    for team in sorted(weights, key=lambda team: -(total * weights[team] % whole))[: total - sum(parts.values())]:
        parts[team] += 1
    return parts


def _total(nodes: Sequence[Node]) -> Counter[str]:
    total = sum((Counter(accelerators_on(node)) for node in nodes), Counter[str]())
    return Counter({name: amount for name, amount in total.items() if name not in _uncounted(nodes)})


def _uncounted(nodes: Sequence[Node]) -> set[str]:
    return {
        name
        for node in nodes
        for name in node.served & accelerators_on(node).keys()
        if node.allocatable[name] == UNCOUNTED
    }


def _names(dump: Dump, kind: str) -> set[str]:
    return {each["metadata"]["name"] for each in dump.objects.get(kind, ())}


def _object(kind: str, name: str, spec: Raw) -> Raw:
    return {"apiVersion": names.API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _spec_of(flavor: FlavorSpec) -> Raw:
    return {field: value for field, value in flavor.to_raw().items() if value}


def _queue(team: str, weight: int, shares: Mapping[str, Mapping[str, Mapping[str, int]]]) -> Raw:
    flavors = [
        {"name": name, **({"deserved": {key: parts[team] for key, parts in each.items()}} if each else {})}
        for name, each in shares.items()
    ]
    return _object("Queue", team, {"weight": weight, **({"flavors": flavors} if flavors else {})})


def _describe(name: str, nodes: Sequence[Node], total: Counter[str], *, is_new: bool) -> str:
    amounts = ", ".join(f"{amount} {resource}" for resource, amount in sorted(total.items())) or "accelerators"
    has = f"{amounts} on {count(len(nodes), 'node')}" if nodes else "no accelerators"
    return f"{name}: {has}" + ("" if is_new else "; this Flavor exists, and is left as it is")


def _on_left_out(
    nodes: Sequence[Node], equipped: Sequence[Node], left: Sequence[Node], label: str | None, *, has_flavors: bool
) -> Iterator[str]:
    by_weight = "no Flavor is made, and the Queues share by weight alone"
    if not nodes:
        yield f"the cluster has no nodes, so {by_weight}. Run this again when it has some"
    elif not equipped:
        yield f"no node has a GPU or another accelerator, so {by_weight}. If some should, check their driver"
    elif left:
        lacking = f"the label {label}" if label else "a known label for the model"
        effect = "These Queues neither count nor use those accelerators" if has_flavors else f"So {by_weight}"
        yield (
            f"{agree(len(left), 'node with accelerators gets', 'nodes with accelerators get')} no Flavor, since "
            f"{lacking} is missing, or has the same value on another Flavor's nodes: "
            f"{first_few([node.name for node in left])}. {effect}. Label the nodes, or name another label with --label"
        )


def _on_flavor(
    name: str, spec: FlavorSpec, nodes: Sequence[Node], shares: Mapping[str, Mapping[str, int]]
) -> Iterator[str]:
    tolerations = [parse_toleration(each.to_raw()) for each in spec.tolerations]
    taints = Counter(taint for node in nodes for taint in lasting_taints(node))
    for taint, number in sorted(taints.items()):
        if not any(each.tolerates(taint) for each in tolerations):
            spelt = f"{taint.key}={taint.value}".removesuffix("=") + f":{taint.effect}"
            yield (
                f"the Flavor {name} does not tolerate {spelt}, which is on {number} of its "
                f"{count(len(nodes), 'node')}. They are counted, but only pods that tolerate it can use them"
            )
    for resource in sorted(_uncounted(nodes)):
        yield f"the devices behind {resource} in {name} can't be counted by node, so they are shared by weight alone"
    for resource, parts in shares.items():
        if empty := [team for team, amount in parts.items() if not amount]:
            yield f"{name} has too few {resource} for every team, so {first_few(empty)} can only borrow them"


def _on_existing(dump: Dump, teams: Mapping[str, int]) -> Iterator[str]:
    queues = _names(dump, "Queue")
    if "Flavor" not in dump.objects:
        yield "the cluster's Flavors could not be listed: their CRD is not installed, or you may not read them"
    if replaced := sorted(queues & teams.keys()):
        yield f"applying this would replace {count(len(replaced), 'Queue')}: {', '.join(replaced)}"
    if others := sorted(queues - teams.keys()):
        yield f"these amounts leave nothing for the other Queues, which stay as they are: {first_few(others)}"
