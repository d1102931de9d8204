"""The model of the operator's configuration file."""

from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from abreast.api.model import Section
from abreast.api.objects import Key
from abreast.api.queue import Ordering
from abreast.api.workload_kind import KindDescription

_DAY = 86_400


class Timing(Section):
    repair_after_seconds: float = Field(5, ge=0, le=_DAY)
    """How long kube-scheduler may refuse a released member before it is replaced."""
    backoff_seconds: float = Field(2, gt=0, le=_DAY)
    """The pause after a gang's first timeout or rollback. It doubles each time, with up to half added
    as jitter."""
    max_backoff_seconds: float = Field(300, gt=0, le=_DAY)
    """The longest such pause."""
    avoid_node_seconds: float = Field(600, ge=0, le=_DAY)
    """How long a gang prefers other nodes to one on which a member failed, or failed to bind."""
    unwatched_owner_seconds: float = Field(30, ge=0, le=_DAY)
    """How long an attempt outlives its last member under an owner of a kind that Abreast does not know."""
    loss_grace_seconds: float = Field(1, ge=0, le=_DAY)
    """How long a gang under memberLossPolicy Restart waits to see whether a member went in a rollout."""
    keep_room_seconds: float = Field(3600, ge=1, le=365 * _DAY)
    """The longest that room is kept for a missing member, or a resumed workload, whatever its gang's timeouts are."""
    watch_seconds: int = Field(30, ge=1, le=3600)
    """How often each watch is renewed. A stalled one is noticed five seconds after that."""
    certificate_check_seconds: float = Field(10, gt=0, le=_DAY)
    """How often the webhook's certificate is checked."""


class ClientLimits(Section):
    requests_per_second: float = Field(200, ge=0, le=10**6)
    """The most that the leader sends, its watches and its Lease aside. 0 is no limit."""
    burst: int = Field(400, ge=1, le=10**6)
    """How many may go at once after a quiet time."""


class Webhook(Section):
    address: str = ""
    """The address to listen on. Empty: all, in IPv4 and IPv6."""
    port: int = Field(10250, ge=1, le=65535)
    """The port to listen on. Private GKE clusters let the API server through to 10250."""
    hosts: list[str] = Field(min_length=1)
    """The DNS names or IP addresses by which the API server calls it, for the certificate."""
    secret_name: str = "abreast-webhook"
    """The Secret in the operator's namespace that keeps the certificate. It must exist, and may be empty."""
    configuration_name: str = "abreast"
    """The MutatingWebhookConfiguration that is told to trust the certificate."""
    issuer: Literal["Self", "External"] = "Self"
    """With External, another program such as cert-manager fills the Secret and the caBundle."""


class PluginChoice(Section):
    name: str
    """A built-in plugin, or one from the entry point group abreast.plugins."""
    weight: int = Field(1, ge=0, le=1000)
    """What its score is multiplied by. With 0 it only filters."""
    args: dict[str, Any] = {}
    """The plugin's own settings."""


class ProfileChoice(Section):
    name: str
    """What a PodGroup's spec.profile names. The one called default replaces the built-in one."""
    plugins: list[PluginChoice]
    """The scores, and any further filters. kube-scheduler's hard constraints always apply."""
    reclaimed_plugins: list[PluginChoice] | None = None
    """The same for reclaimed members. Absent: `plugins`."""


class Placement(Section):
    profiles: list[ProfileChoice] = []
    """Ways to choose among the nodes that fit."""
    search_steps: int = Field(1000, ge=0, le=10**7)
    """How long to search for one gang when greedy placement fails. A step is about one filter pass over a
    thousand nodes."""
    rank_labels: list[str] = []
    """Pod labels that hold a member's rank, tried before a Job's index and a StatefulSet's ordinal."""


Action = Literal["enqueue", "allocate", "backfill", "preempt", "reclaim", "consolidate"]
_CLOCK = r"([01]?[0-9]|2[0-3]):[0-5][0-9]"


class RevocableZone(Section):
    name: str
    """The value of the node label abreast.dev/revocable-zone."""
    window: str = Field(pattern=f"^{_CLOCK}-{_CLOCK}$")
    """When its nodes are lent each day, such as 22:00-06:00. Equal times mean all day."""
    time_zone: str = "UTC"
    """Such as Europe/Berlin."""

    @field_validator("time_zone")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, OSError) as error:
            raise ValueError(f"there is no time zone {name}") from error
        return name


class SchedulerLease(Section):
    namespace: str = Field("kube-system", min_length=1)
    """On OpenShift it is openshift-kube-scheduler."""
    name: str = Field("kube-scheduler", min_length=1)
    """Its name."""

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)


class Scheduling(Section):
    actions: list[Action] = ["enqueue", "allocate", "backfill", "preempt", "reclaim"]
    """What is tried for each gang in line, in this order, until one decides. Add consolidate to let gangs be moved."""
    drain: bool = True
    """Whether the first gang in line that could fit keeps others from the nodes that it waits for."""
    lend_drained_room: bool = True
    """Whether a gang that can be requeued may start in drained room, and be stopped when the room is needed."""
    estimate_starts: bool = True
    """Whether waiting gangs get a status.estimatedStart."""
    usage_half_life_seconds: float = Field(0, ge=0, le=90 * _DAY)
    """If set, recent usage lowers a queue's claim on spare room, and a user's place in a queue. Usage that is this old
    counts half."""
    queue_order: list[str] = ["Priority", "Share"]
    """The policies that order sibling queues. Each breaks the ties of the one before."""
    gang_order: list[str] = ["Priority", "Replacements", "Share", "Users", "Age"]
    """The policies that order the gangs of a Fair queue."""
    member_order: list[str] = []
    """The policies that say which members make the minimum. Rank breaks their ties."""
    admission: list[str] = ["QueueState", "Namespaces", "Capability", "Guarantee", "Preemptible"]
    """The policies that may keep a gang from starting."""
    victims: list[str] = ["SystemPods", "Preemptible", "MinRuntime"]
    """The policies that may protect a victim. Disruption budgets and guarantees always do."""
    default_ordering: Ordering = "Fair"
    """The ordering of the queue named default, while it has no object."""
    termination_slack_seconds: float = Field(30, ge=0, le=_DAY)
    """How long past its grace period a victim is waited for. After that, other victims are sought."""
    shares_follow_nodes: bool = True
    """Whether a queue with a nodeSelector is guaranteed, and deserves, only of those nodes, and whether idle nodes that
    are cordoned or not ready are left out of the shares."""
    stop_resized: bool = True
    """Whether a gang is requeued if its pods grow in place by more than its queue would admit."""
    stop_misplaced: bool = True
    """Whether a gang is requeued if a member without a pin is bound outside its queue's nodes or its domain."""
    preempt_plain_pods: bool = False
    """Whether pods outside any gang may be evicted for a gang of higher priority."""
    revocable_zones: list[RevocableZone] = []
    """The daily windows. A zone that is not listed is always closed."""
    gang_only_nodes: dict[str, str] | None = None
    """The labels of nodes that only gangs use. They get no holds and need no canary. {} is all nodes."""
    bind_plugins: list[str] = []
    """Plugins for direct binding, from the entry point group abreast.binders."""
    scheduler_lease: SchedulerLease = SchedulerLease()
    """kube-scheduler's Lease, which shows when it has restarted and so forgotten the holds."""


class Reclaim(Section):
    node_selector: dict[str, str] | None = None
    """Each node with these labels gets a QoSNodeResource with the source Metrics. {} is all nodes."""
    safe_share: float = Field(0.8, gt=0, le=1)
    """The part of a node's allocatable that its use and its offer may add up to."""
    peak_window_seconds: float = Field(300, ge=0, le=_DAY)
    """How far back the peak of use is taken."""
    poll_seconds: float = Field(15, gt=0, le=_DAY)
    """How often metrics.k8s.io is read."""
    stale_after_seconds: float = Field(120, gt=0, le=_DAY)
    """How old a node's sample may be."""
    min_change: float = Field(0.05, ge=0, le=1)
    """A smaller change is not written to the Node: as a part of the node's allocatable under Metrics, and of the
    offer under a heartbeat."""
    cpu_grace_seconds: float = Field(120, ge=0, le=_DAY)
    """How long more cpu may run than is on offer, before reclaimed work is evicted."""
    memory_grace_seconds: float = Field(30, ge=0, le=_DAY)
    """The same for memory, which can't be throttled."""
    pool_label: str = "node.kubernetes.io/instance-type"
    """The node label by which the metrics are summed."""


class Health(Section):
    quarantine: bool = True
    """Whether a node on which gangs keep failing first gets no new members."""
    retry_after_seconds: float = Field(3600, gt=0, le=30 * _DAY)
    """When a quarantined node is tried again. Each further quarantine is 4 times as long, up to 256 times this."""
    trial_seconds: float = Field(600, ge=0, le=_DAY)
    """How long a member must run on a node that is tried again, unless it succeeds sooner. It grows likewise."""
    node_conditions: list[Annotated[str, Field(pattern=r"^[^\s=,]+(=(True|False|Unknown))?$")]] = []
    """Conditions that keep members off a node while they are True, or have the status in TYPE=False."""
    requeue_on_drain: bool = True
    """Whether a member that is evicted from a cordoned node costs its Job no retry, and its gang is requeued if the Job
    has none to spare."""

    @property
    def bad_conditions(self) -> dict[str, str]:
        """By TYPE=STATUS: as it is listed."""
        return {each if "=" in each else f"{each}=True": each for each in self.node_conditions}


class Autoscaling(Section):
    provisioning_requests: bool = True
    """Whether a gang that lacks only nodes gets a ProvisioningRequest, where the cluster has that API."""
    provisioning_class_name: str = "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
    """Its class."""
    parameters: dict[str, str] = {}
    """Its parameters, which depend on the class."""
    placeholders: bool = False
    """Whether such a gang otherwise gets pods in the operator's namespace that any autoscaler reacts to."""
    max_requests: int = Field(16, ge=1, le=256)
    """For how many gangs nodes are asked at one time."""
    retry_seconds: float = Field(300, ge=0, le=_DAY)
    """How long after a request has failed or expired it is made again."""
    drain_after_seconds: float = Field(300, ge=0, le=_DAY)
    """How long a gang waits for the nodes that it has asked for, before it also drains those that exist."""
    protect_held_nodes: bool = True
    """Whether a node that is held for a gang gets the annotations that keep autoscalers from removing it."""


AdapterName = Literal["coscheduling", "volcano", "godel", "pfnet", "kueue", "katalyst"]


class AdapterSettings(Section):
    pfnet_prefix: str = Field("gang-scheduling.preferred.jp/gang", min_length=1)
    """What the names of the pfnet adapter's annotations begin with."""
    kueue_version: Literal["v1beta1", "v1beta2"] = "v1beta2"
    """The version in which Kueue's objects are read. With Kueue's own CRDs it must be their storage version."""
    scheduler_name: Literal["default-scheduler", "abreast"] = "default-scheduler"
    """What replaces another scheduler's name in a new pod. With abreast such pods are bound directly."""


class Config(Section):
    timing: Timing = Timing()
    """Pauses and grace periods."""
    placement: Placement = Placement()
    """How nodes are chosen."""
    scheduling: Scheduling = Scheduling()
    """Who goes first, and who may be evicted."""
    reclaim: Reclaim = Reclaim()
    """Reclaimed capacity."""
    health: Health = Health()
    """Bad nodes, and nodes that are drained."""
    autoscaling: Autoscaling = Autoscaling()
    """Asking for more nodes."""
    workloads: list[KindDescription] = []
    """Further kinds of workload. One with the apiVersion and kind of a built-in custom resource replaces it."""
    gate_templates: bool | None = None
    """Whether the scheduling gate is written into a queued workload's pod templates. Absent: if there is no webhook."""
    trusted_submitters: list[Annotated[str, Field(pattern=r"^[^\s/]+$|://")]] = []
    """Who may state another user in the annotation abreast.dev/user, as system:serviceaccount:NAMESPACE:NAME."""
    adapters: list[AdapterName] = []
    """The other schedulers whose gangs Abreast runs: coscheduling, volcano, godel, pfnet, kueue, katalyst. List none
    that is still installed."""
    adapter_settings: AdapterSettings = AdapterSettings()
    """How they are read."""
    client: ClientLimits = ClientLimits()
    """The load on the API server."""
    tracing: bool = False
    """Whether to send OpenTelemetry spans, to where the OTEL_EXPORTER_OTLP variables say. Needs the extra otel."""
    helper_image: str = Field("pause:3.10", min_length=1)
    """The image that canary and placeholder pods name. It need not exist; change it if a policy restricts images."""
    webhook: Webhook | None = None
    """The webhook that gates labelled pods. It is served only if this section is present."""

    @field_validator("workloads")
    @classmethod
    def _only_custom_resources(cls, kinds: list[KindDescription]) -> list[KindDescription]:
        resources = [each.resource for each in kinds]
        for each in resources:
            if "." not in each.group:
                raise ValueError(f"{each.api_version} is Kubernetes' own API; only a custom resource can be described")
            if resources.count(each) > 1:
                raise ValueError(f"{each.kind} of {each.api_version} is described twice")
        return kinds

    @property
    def gates_templates(self) -> bool:
        return self.webhook is None if self.gate_templates is None else self.gate_templates
