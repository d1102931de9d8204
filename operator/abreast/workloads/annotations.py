"""The annotations that kinds of workload read, by prefix. A pod set and a dump keep no others."""

from abreast.api.objects import Raw
from abreast.api.sieve import POD_SPEC, keep

ON_OBJECTS = ("batch.kubernetes.io/",)
_IN_TEMPLATES = (
    "abreast.dev/",
    "alpha.jobset.sigs.k8s.io/",
    "kueue.x-k8s.io/pod",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "scheduling.volcano.sh/",
)


def _kept(annotations: Raw) -> Raw:
    return {key: text for key, text in annotations.items() if key.startswith(_IN_TEMPLATES)}


POD_TEMPLATE = keep(metadata=keep("labels", annotations=_kept), spec=POD_SPEC)
