"""The configuration file's model."""

from pydantic import ConfigDict, Field

from abreast.api.model import Model

_DAY = 86_400


class _Section(Model):
    # A misspelt key must not be ignored, nor `true` be read as 1.
    model_config = ConfigDict(extra="forbid", strict=True)


class Timing(_Section):
    repair_after_seconds: float = Field(5, ge=0, le=_DAY)
    """How long kube-scheduler may refuse a released member before it is replaced."""
    backoff_seconds: float = Field(2, gt=0, le=_DAY)
    """The pause after a gang's first timeout or rollback. It doubles each time, with up to half added
    as jitter."""
    max_backoff_seconds: float = Field(300, gt=0, le=_DAY)
    """The longest such pause."""
    avoid_node_seconds: float = Field(600, ge=0, le=_DAY)
    """How long a gang prefers other nodes to one on which a member failed to bind."""
    unwatched_owner_seconds: float = Field(30, ge=0, le=_DAY)
    """How long an attempt outlives its last member under an owner that is no Job, ReplicaSet or
    StatefulSet."""


class Webhook(_Section):
    address: str = "0.0.0.0"
    """The address to listen on."""
    port: int = Field(10250, ge=1, le=65535)
    """The port to listen on. Private GKE clusters let the API server through to 10250."""
    hosts: list[str] = Field(min_length=1)
    """The DNS names or IP addresses by which the API server calls it, for the certificate."""
    secret_name: str = "abreast-webhook"
    """The Secret in the operator's namespace that keeps the certificate. It must exist, and may be empty."""
    configuration_name: str = "abreast"
    """The MutatingWebhookConfiguration that is told to trust the certificate."""


class Config(_Section):
    timing: Timing = Timing()
    """Pauses and grace periods."""
    helper_image: str = Field("pause:3.10", min_length=1)
    """The image that the canary pod names. It is never pulled; change it if a policy restricts images."""
    webhook: Webhook | None = None
    """The webhook that gates labelled pods. It is served only if this section is present."""
