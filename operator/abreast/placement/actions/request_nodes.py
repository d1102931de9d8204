"""Decides which waiting gangs a node autoscaler should add nodes for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace

from abreast.api.objects import Key
from abreast.api.quantity import amounts, sum_requests
from abreast.api.selectors import equalities
from abreast.api.shape import Shape
from abreast.placement.actions.fit_checks import lacks_resources
from abreast.placement.demand import Demand
from abreast.placement.session import Session


class NodeRequests:
    """The autoscaler requests of one plan. Each counts against its queue's capability when the next gang asks."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._asked: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by queue
        self.gangs: dict[Key, Demand] = {}

    @property
    def is_full(self) -> bool:
        return len(self.gangs) >= self._session.inputs.most_requests

    def wanted(self, gang: Demand) -> tuple[tuple[Shape, int], ...]:
        """How many pods of each shape to request nodes for. Call for an admissible gang that no action could start."""
        session = self._session
        if self.is_full or not (needed := gang.needed()):
            return ()
        if any(pod.shape.reclaimed for pod in needed):  # a new node has no reclaimed capacity to offer
            return ()
        if session.shortage(gang) and not lacks_resources(session, gang):
            return ()
        for each in () if gang.started else session.headroom(gang):
            if each.queue and gang.total[each.resource] > max(each.amount - self._asked[each.queue][each.resource], 0):
                return ()
        for queue in session.tree.paths.get(gang.spec.queue, ()):
            self._asked[queue].update(gang.total)
        self.gangs[gang.key] = gang
        return tuple((self._to_ask_for(shape, gang), n) for shape, n in Counter(pod.shape for pod in needed).items())

    def withdraw(self, keys: Iterable[Key]) -> None:
        for gang in filter(None, (self.gangs.pop(key, None) for key in keys)):
            for queue in self._session.tree.paths.get(gang.spec.queue, ()):
                self._asked[queue].subtract(gang.total)

    def _to_ask_for(self, shape: Shape, gang: Demand) -> Shape:
        """Leaves out claimed devices, and adds the flavor's labels unless the gang would take any flavor."""
        tree = self._session.tree
        if claimed := sum_requests(each.sized for each in shape.claims):
            shape = replace(shape, requests=amounts(Counter(dict(shape.requests)) - claimed))
        if not (shape.flavor and (gang.spec.flavors or tree.listed_flavors(gang.spec.queue))):
            return shape
        return replace(
            shape, node_selector=(*equalities(tree.flavors[shape.flavor].node_selector), *shape.node_selector)
        )

    def is_overdue(self, gang: Demand) -> bool:
        """Whether the gang has waited long enough for new nodes, and may drain existing ones.

        It must not drain earlier: the Cluster Autoscaler counts holds as pods, and would add their capacity again. It
        can't wait for ever either, since the cluster may be at its maximum size.
        """
        session = self._session
        due = (gang.asking_since or session.now) + session.inputs.drain_after
        if due > session.now and not gang.drains:
            session.deadlines.append(due)
            return False
        return True
