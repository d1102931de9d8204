"""The admission policies for a Queue's `perUser` and `budget`. They apply whatever the configuration lists."""

from collections.abc import Iterable

from abreast.api.podgroup import Cause
from abreast.api.quantity import format_amount
from abreast.api.text import count
from abreast.placement.demand import Demand
from abreast.placement.framework.built_in_policies import BuiltInPolicy
from abreast.placement.policy import Context, Headroom
from abreast.placement.queues.usage import GANGS

OVER_USER_LIMIT, BUDGET_SPENT = "OverUserLimit", "BudgetSpent"


class PerUser(BuiltInPolicy):
    """A gang whose user is at a limit is refused, so it keeps no other user's gang waiting."""

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        tree = context.shares.tree
        if gang.firm or not tree.user_capability:
            return None
        limits = list(self.headroom(gang, context))
        if any(gang.total[each.resource] > each.ever for each in limits):
            return None  # the headroom then says that it never fits
        for queue, spec in tree.lineage(gang.spec.queue):
            most = spec.per_user and spec.per_user.max_running
            if most and (running := context.shares.users.used(queue, gang.user)[GANGS]) >= most:
                message = f"the queue {queue} lets each user run {count(most, 'gang')}, and {gang.user} runs {running}"
                return Cause(reason=OVER_USER_LIMIT, message=message)
        for each in (each for each in limits if gang.total[each.resource] > max(each.amount, 0)):
            return Cause(reason=OVER_USER_LIMIT, message=each.describe(gang))
        return None

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        tree = context.shares.tree
        for queue in tree.paths[gang.spec.queue] if tree.user_capability else ():
            for name, most in tree.user_capability.get(queue, {}).items():
                used = context.shares.users.used(queue, gang.user)[name]
                limit = f"{queue} has a limit for each user: {gang.user} uses {format_amount(name, used)} of"
                yield Headroom(name, most - used, OVER_USER_LIMIT, f"{limit} {format_amount(name, most)}", most)


class Budgets(BuiltInPolicy):
    """Under `whenSpent: Borrow` only a gang that could not give its room back is refused."""

    def refusal(self, gang: Demand, context: Context) -> Cause | None:
        shares = context.shares
        if gang.firm or not shares.history.spent_at:
            return None
        for budget, resource in shares.history.spent(shares.tree, gang.spec.queue, gang.total):
            if budget.spec.when_spent == "Wait":
                return Cause(reason=BUDGET_SPENT, message=budget.describe(resource))
            if not gang.spec.preemptible:
                message = f"{budget.describe(resource)}; until then only preemptible gangs start"
                return Cause(reason=BUDGET_SPENT, message=message)
        return None

    def headroom(self, gang: Demand, context: Context) -> Iterable[Headroom]:
        """A running gang may replace its members, but not grow."""
        shares = context.shares
        spent = shares.history.spent(shares.tree, gang.spec.queue, gang.appetite) if gang.running else ()
        for budget, name in (each for each in spent if each[0].spec.when_spent == "Wait"):
            yield Headroom(name, gang.total[name], BUDGET_SPENT, f"{budget.queue} has spent its budget of")
