"""Issues, rotates and loads the webhook's certificate.

Every replica serves the same certificate. Unless an external issuer manages it, a starting replica issues it if there
is none, and the leader renews it.

Rotation causes no downtime. The caBundle first gets both the old and the new CA, each replica switches once it has seen
the new CA there on two consecutive checks, and the old CA is dropped well after that.
"""

import asyncio
import logging
import re
import ssl
from base64 import b64decode, b64encode
from datetime import timedelta

from abreast.api.config import Webhook
from abreast.api.objects import Key, Raw, Record, identity
from abreast.app.certificates import Certificate, issue
from abreast.handlers.webhook import Tls
from abreast.kube.client import Client
from abreast.kube.errors import ApiError
from abreast.kube.resources import SECRETS, WEBHOOKS

logger = logging.getLogger(__name__)

_ENTRIES = ("ca.crt", "tls.crt", "tls.key")
_OVERLAP = timedelta(minutes=10)
_PEM = re.compile(rb"-----BEGIN CERTIFICATE-----.*?-----END CERTIFICATE-----\n?", re.DOTALL)


async def maintain_certificate(client: Client, config: Webhook, check_seconds: float) -> None:
    """Keep a valid certificate in the Secret, and its CA in the caBundle.

    This also restores the caBundle after `kubectl replace` or a reinstall has cleared it.
    """
    while True:
        try:
            secret, certificate = await _read(client, config)
            if not certificate.serves(config.hosts):
                certificate = issue(config.hosts)
                data = {name: b64encode(pem).decode() for name, pem in zip(_ENTRIES, certificate, strict=True)}
                await client.patch(SECRETS, secret, {"data": data})
                logger.info("Issued the webhook's certificate")
            await _publish(client, config, certificate)
        except ApiError as error:
            logger.warning("Can't maintain the webhook's certificate: %r", str(error))
        await asyncio.sleep(check_seconds)


async def follow_certificate(
    client: Client, config: Webhook, check_seconds: float, tls: Tls, loaded: asyncio.Event
) -> None:
    """Keep loading the Secret's certificate into `tls` once the API server trusts it. Sets `loaded` the first time."""
    in_use = trusted_before = None
    while True:
        try:
            _, certificate = await _read(client, config)
            if certificate != in_use and certificate.names(config.hosts):
                bundles = _bundles(await client.get(WEBHOOKS, Key("", config.configuration_name)))
                trusted = all(certificate.authority.strip() in bundle for bundle in bundles)
                if trusted and (in_use is None or certificate == trusted_before):
                    tls.use(certificate.certificate + certificate.key)
                    in_use = certificate
                    loaded.set()
                trusted_before = certificate if trusted else None
        except (ApiError, ssl.SSLError) as error:
            logger.warning("Can't load the webhook's certificate: %r", str(error))
            await asyncio.sleep(1)
        await asyncio.sleep(check_seconds if loaded.is_set() else 0.2)


async def _read(client: Client, config: Webhook) -> tuple[Record, Certificate]:
    raw = await client.get(SECRETS, Key(client.credentials.namespace, config.secret_name))
    data = raw.get("data") or {}
    return Record(**identity(raw)), Certificate(*(b64decode(data.get(name, "")) for name in _ENTRIES))


def _bundles(configuration: Raw) -> list[bytes]:
    return [b64decode(each["clientConfig"].get("caBundle", "")) for each in configuration.get("webhooks") or ()]


async def _publish(client: Client, config: Webhook, certificate: Certificate) -> None:
    raw = await client.get(WEBHOOKS, Key("", config.configuration_name))
    bundles = _bundles(raw)
    earlier = _PEM.findall(b"".join(bundles)) if certificate.age < _OVERLAP else []
    wanted = b"".join(list(dict.fromkeys([certificate.authority, *earlier]))[:4])
    patch = [
        {"op": "add", "path": f"/webhooks/{index}/clientConfig/caBundle", "value": b64encode(wanted).decode()}
        for index, bundle in enumerate(bundles)
        if bundle != wanted
    ]
    if patch:
        await client.patch(WEBHOOKS, Record(**identity(raw)), patch)
