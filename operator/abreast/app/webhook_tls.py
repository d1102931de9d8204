"""The webhook's certificate, without cert-manager. The leader issues it; every replica serves it."""

import asyncio
import logging
from base64 import b64decode, b64encode
from pathlib import Path

from abreast.api.config import Webhook
from abreast.api.objects import Key, Record, identity
from abreast.app.certificates import Certificate, issue
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import SECRETS, WEBHOOKS

logger = logging.getLogger(__name__)

_ENTRIES = ("ca.crt", "tls.crt", "tls.key")
_CHECK_EVERY = 10


async def maintain_certificate(client: Client, config: Webhook) -> None:
    """Also restores the API server's trust, which `kubectl replace` or a reinstall takes away."""
    while True:
        try:
            secret, certificate = await _read(client, config)
            if not certificate.serves(config.hosts):
                certificate = issue(config.hosts)
                data = {name: b64encode(pem).decode() for name, pem in zip(_ENTRIES, certificate, strict=True)}
                await client.patch(SECRETS, secret, {"data": data})
                logger.info("Issued the webhook's certificate")
            await _publish(client, config, b64encode(certificate.authority).decode())
        except ApiError as error:
            logger.warning("Can't maintain the webhook's certificate: %r", str(error))
        await asyncio.sleep(_CHECK_EVERY)


async def follow_certificate(client: Client, config: Webhook, file: Path, written: asyncio.Event) -> None:
    """Keeps `file` equal to the Secret's certificate and key."""
    while True:
        try:
            _, certificate = await _read(client, config)
            if certificate.serves(config.hosts):
                draft = file.with_suffix(".new")
                draft.write_bytes(certificate.certificate + certificate.key)
                draft.replace(file)
                written.set()
        except ApiError as error:
            logger.warning("Can't read the webhook's certificate: %r", str(error))
        await asyncio.sleep(_CHECK_EVERY if written.is_set() else 0.2)


async def _read(client: Client, config: Webhook) -> tuple[Record, Certificate]:
    raw = await client.get(SECRETS, Key(client.credentials.namespace, config.secret_name))
    data = raw.get("data") or {}
    return Record(**identity(raw)), Certificate(*(b64decode(data.get(name, "")) for name in _ENTRIES))


async def _publish(client: Client, config: Webhook, bundle: str) -> None:
    raw = await client.get(WEBHOOKS, Key("", config.configuration_name))
    patch = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": bundle}
        for index, webhook in enumerate(raw.get("webhooks") or ())
        if webhook["clientConfig"].get("caBundle") != bundle
    ]
    if patch:
        await client.patch(WEBHOOKS, Record(**identity(raw)), patch)
