"""Tells what a gang could get once all that ends by itself has ended, so that it keeps nothing from others in vain."""

import numpy as np

from abreast.placement.actions.fit_checks import minimum_fits
from abreast.placement.demand import Demand
from abreast.placement.framework.built_in_policies import BuiltInPolicy
from abreast.placement.nodes import Floats
from abreast.placement.policy import Context
from abreast.placement.queues.shares import Shares
from abreast.placement.queues.usage import QueueUsage
from abreast.placement.queues.users import UserShares
from abreast.placement.residents import Standing
from abreast.placement.session import Session
from abreast.placement.snapshot import Snapshot


def is_within_limits(session: Session, gang: Demand) -> bool:
    """Whether the services, and other queues' guarantees, leave it enough under each built-in limit."""
    if not session.shortage(gang):
        return True
    context = session.once("only services", session, lambda: _with_only_services(session))
    policies = (each for each in session.rules.policies.admission if isinstance(each, BuiltInPolicy))
    limits = (each for policy in policies for each in policy.headroom(gang, context))
    return all(gang.total[each.resource] <= max(each.amount, 0) for each in limits)


def has_nodes(session: Session, gang: Demand) -> bool:
    def fingerprint() -> int:
        return hash(snapshot_of(session).used.tobytes())

    signature, basis = session.signatures.when_empty(gang), session.once("services", session, fingerprint)
    key = "beside services", signature, session.signatures.of_node_access(gang), basis
    if signature and key in session.remembered:
        return bool(session.remembered[key])
    found = nodes_for(session, gang, snapshot_of(session), np.zeros(len(session.nodes))) is not None
    if signature:
        session.remembered[key] = found
    return found


def snapshot_of(session: Session) -> Snapshot:
    settled = session.snapshot.settled()
    settled.charge_each([each for admitted in session.usage.lasting.values() for each in admitted.slots.items()], 1)
    return settled


def nodes_for(session: Session, gang: Demand, settled: Snapshot, cost: Floats) -> dict[str, str] | None:
    """The cheapest for its minimum. It changes `settled`, which is from `snapshot_of`."""
    _remove_ending_pods(settled, gang)
    return minimum_fits(session, gang.afresh(), settled, cost)


def _with_only_services(session: Session) -> Context:
    usage, now, inputs = QueueUsage(), session.shares, session.inputs
    usage.count_in(session.scopes)
    for key, admitted in session.usage.lasting.items():
        usage.put(key, admitted)
    in_use, pending = session.scopes.totals(snapshot_of(session).used), now.pending
    unusable = {name: amount - now.usable[name] for name, amount in now.capacity.items()}
    shares = Shares(session.tree, usage, now.capacity, in_use, lambda: pending, unusable, inputs.history)
    shares.users = UserShares(session.tree, usage, now.capacity, inputs.history, inputs.run_times)
    return session.context._replace(shares=shares, tenancy=usage)


def _remove_ending_pods(settled: Snapshot, gang: Demand) -> None:
    """Removes the pods that will end, so that their ports, disks and anti-affinity don't block the gang.

    They all stay if the gang has required pod affinity, since it may need them.
    """
    residents, shapes = settled.residents, gang.shapes
    own = [residents.by_uid[pod.uid] for pod in gang.members if pod.uid in residents.by_uid]
    has_footprint = any(any(shape.footprint) for shape in shapes)
    if (has_footprint or any(residents.values("repels"))) and not any(shape.attracts for shape in shapes):
        tags = [(kind, value) for kind in ("repels", "port", "disk", "volumes") for value in residents.values(kind)]
        terms = [term for shape in shapes for term in shape.footprint.repels]
        for name in residents.values("namespace") if gang.is_social else ():
            if name == gang.key.namespace or any(term.covers(name, settled.namespaces) for term in terms):
                tags.append(("namespace", name))
        found = {each.pod.uid: each for tag in tags for each in residents.tagged(*tag)}
        own += [each for each in found.values() if each.standing == Standing.BOUND and not each.pod.lasting]
    settled.move(own, -1)
