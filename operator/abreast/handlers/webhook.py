"""The webhook that gates labelled pods."""

import ssl
import threading
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import kopf

from abreast.api.config import Webhook
from abreast.gang.admission import PodRefusedError, admit
from abreast.handlers.runner import run_kopf

# kopf picks the handler by the URL's path, and admits a pod unchanged if none has that name.
WEBHOOK_ID = "gate"


async def serve_webhook(config: Webhook, certificate: Path, kubeconfig: Path | None, serving: threading.Event) -> None:
    """`certificate` holds the key too. kopf reads it again when it changes."""
    registry = kopf.OperatorRegistry()
    kopf.on.mutate("v1", "pods", id=WEBHOOK_ID, registry=registry)(_gate)

    async def server(review: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        listener = kopf.WebhookServer(
            addr=config.address, port=config.port, context=context, certfile=certificate, pkeyfile=certificate
        )
        try:
            async for client_config in listener(review):
                serving.set()
                yield client_config
        finally:
            serving.clear()

    await run_kopf(registry, kubeconfig, server)


async def _gate(body: kopf.Body, patch: kopf.Patch, warnings: list[str], **review: Any) -> None:
    if review["operation"] != "CREATE":  # a gate can't be added later
        return
    try:
        admission = admit(dict(body))
    except PodRefusedError as error:
        raise kopf.AdmissionError(str(error), code=400) from error
    patch.spec.update(admission.changes)
    warnings.extend(admission.warnings)
