"""Other schedulers' objects, as a test follows them."""

from tests.builders import pod
from tests.e2e.api import eventually

COSCHEDULING, VOLCANO = "scheduling.x-k8s.io/v1alpha1", "scheduling.volcano.sh/v1beta1"
GODEL, KATALYST = "scheduling.godel.kubewharf.io/v1alpha1", "node.katalyst.kubewharf.io/v1alpha1"
PFNET = "gang-scheduling.preferred.jp/gang"


class Theirs:
    """An object of the other scheduler."""

    def __init__(self, cluster, version, name, kind="PodGroup", **spec):
        self._cluster, self._kind, self._name = cluster, f"{version}/{kind}", name
        self.spec = cluster.own({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})["spec"]

    def get(self):
        return self._cluster.get(self._kind, self._name)

    def patch(self, patch, sub=""):
        self._cluster.patch(self._kind, self._name + sub, patch)

    def wait_until(self, **status):
        def reached():
            found = self.get()
            assert found.get("status", {}).items() >= status.items(), found.get("status")
            return found

        assert eventually(reached)["spec"] == self.spec

    def wait_for_event(self, reason):
        selector = f"involvedObject.uid={self.get()['metadata']['uid']},reason={reason}"
        return eventually(lambda: self._cluster.list("Event", namespace="", fieldSelector=selector))[0]["message"]

    def delete(self):
        self._cluster.delete(self._kind, self._name)


def in_volcano(name, group, task=None, **options):
    annotations = {"scheduling.k8s.io/group-name": group} | ({"volcano.sh/task-spec": task} if task else {})
    return pod(name, annotations=annotations, schedulerName="volcano", **options)
