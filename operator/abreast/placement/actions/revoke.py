"""Empties revocable nodes whose window has closed, one gang at a time."""

from abreast.api import names
from abreast.api.objects import Key
from abreast.api.podgroup import Cause
from abreast.placement.actions.victims import Unit, over_budget
from abreast.placement.session import Session

REVOKED = "Revoked"


def next_to_revoke(session: Session) -> dict[Key, Cause]:
    """None while another is still being stopped. The lowest priority goes first, and then the latest start."""
    holders, table = session.tenancy.revocable.values(), session.nodes
    if any(holder.stop == REVOKED for holder in holders):
        return {}
    running = [(each.priority, -each.running_since.timestamp(), each.key) for each in holders if each.running_since]
    for *_, key in sorted(running):
        holder = session.tenancy.holders[key]
        nodes = (table.nodes[table.rows[pod.site]] for pod in holder.members if pod.site in table.rows)
        closed = {node.labels.get(names.REVOCABLE_LABEL) for node in nodes} - {None, *session.open_zones}
        if (
            closed
            and holder.stoppable
            and not over_budget(session, [Unit(holder.members, holder.rooms, holder, is_core=True)])
        ):
            message = f"the window of the revocable zone {min(map(str, closed))} has closed"
            return {key: Cause(reason=REVOKED, message=message)}
    return {}
