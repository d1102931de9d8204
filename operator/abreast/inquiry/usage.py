"""Computes the data for `abreast usage`: the hours of each resource, summed by the chosen columns."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date
from typing import Literal

from abreast.api.objects import Raw
from abreast.api.usage import OTHERS, Use, in_hours
from abreast.inquiry.tenant_view import hidden_queues
from abreast.inquiry.what_if import WhatIf

Grouping = Literal["day", "queue", "user", "namespace", "flavor"]


def usage_report(world: WhatIf, since: date, until: date, by: Sequence[Grouping], namespace: str) -> list[Raw]:
    """With a `namespace`, only its usage counts. Other tenants than the reader are summed under one name."""
    totals: defaultdict[tuple[str, ...], Use] = defaultdict(Use)
    hidden = hidden_queues(world.cache, world.reader)
    for day in world.cache.usage.days(since, until):
        for account, use in day.uses.items():
            if namespace not in ("", account.namespace):
                continue
            fields = account._asdict() | {"day": str(day.day)}
            if world.reader not in ("", account.namespace):
                fields |= {"user": OTHERS, "namespace": OTHERS}
                if account.queue in hidden or account.queue not in world.cache.queue_tree.specs:
                    fields["queue"] = OTHERS
            total = totals[*(fields[each] for each in by), account.resource]
            total.ran, total.held = total.ran + use.ran, total.held + use.held
    return [
        dict(zip((*by, "resource"), key, strict=True))
        | {"hours": round(in_hours(key[-1], use.ran), 6), "heldHours": round(in_hours(key[-1], use.held), 6)}
        for key, use in sorted(totals.items())
        if use.ran or use.held
    ]
