"""Chooses the regions (sets of nodes) in which to try a gang, best first, according to the gang's topology."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from abreast.placement.fit.supply import Supply, is_enough
from abreast.placement.nodes import Ints, Mask, NodeTable

_TRIES_PER_LEVEL = 4


def levels(nodes: NodeTable, keys: Sequence[str]) -> list[Ints]:
    """Each node's domain at each topology level, numbered from 1.

    A domain is identified by the levels above it too, since a rack's name may repeat in another block. A node without
    the label is a domain by itself.
    """
    found, above = [], np.zeros(len(nodes), dtype=np.int64)
    for key in keys:
        codes = nodes.domains(key)
        codes = np.where(codes > 0, codes, len(nodes) + 1 + np.arange(len(nodes)))
        above = np.unique(above * (2 * len(nodes) + 1) + codes, return_inverse=True)[1] + 1
        found.append(above)
    return found


def tightest(supply: Supply, domains: Ints, within: Mask) -> Iterator[Mask]:
    """The single domains that may fit all the members, starting with the one that has the least to spare."""
    shares = supply.by_domain(domains, within)
    enough = np.flatnonzero(is_enough(shares))
    for code in enough[np.argsort(shares[enough].min(axis=1), kind="stable")]:
        if code and supply.may_fit(mask := within & (domains == code)):
            yield mask


def roomiest(supply: Supply, domains: Ints, within: Mask) -> Mask:
    """The domain that comes closest to fitting all the members."""
    shares = np.minimum(supply.by_domain(domains, within), 1).mean(axis=1)
    shares[0] = -1
    mask: Mask = within & (domains == shares.argmax()) & (domains > 0)
    return mask


def preferred(supply: Supply, tiers: Sequence[Ints], regions: Sequence[Mask]) -> Iterator[Mask]:
    """Parts of the regions that span as few domains as `supply` allows, then wider ones, as `supply` may overestimate.

    A gang that fits in one domain of a narrow level gets that domain, whichever region it lies in.
    """
    for depth in reversed(range(len(tiers))):
        found = [
            mask for region in regions for mask in islice(tightest(supply, tiers[depth], region), _TRIES_PER_LEVEL)
        ]
        yield from _by_span(supply, tiers[depth + 1 :], found)
    if tiers:
        yield from _by_span(supply, tiers, regions)


def _by_span(supply: Supply, tiers: Sequence[Ints], masks: Sequence[Mask]) -> Iterator[Mask]:
    options = []
    for mask in masks:
        narrowed = [mask]
        for domains in tiers:
            narrowed.append(_fewest(supply, domains, narrowed[-1]))
        span = [len(np.unique(domains[narrowed[-1]])) for domains in tiers]
        options.append(((span, supply.of(mask).min()), narrowed))
    for _, narrowed in sorted(options, key=lambda option: option[0])[:_TRIES_PER_LEVEL]:
        yield from reversed(narrowed)


def _fewest(supply: Supply, domains: Ints, within: Mask) -> Mask:
    """A small set of domains that may fit the members: the largest, and then the smallest that covers the rest."""
    shares = supply.by_domain(domains, within)
    order = np.argsort(-np.minimum(shares, 1).mean(axis=1), kind="stable")
    sums = np.cumsum(shares[order], axis=0)
    last = int(np.argmax(is_enough(sums)))
    rest = order[last:]
    closers = rest[is_enough(shares[rest] + sums[last] - shares[order[last]])]
    if not len(closers):
        return within
    return within & np.isin(domains, [*order[:last], closers[shares[closers].mean(axis=1).argmin()]])
