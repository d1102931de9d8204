"""Loads the API server's address and the credentials for it. This module never falls back to ~/.kube/config."""

import logging
import os
import ssl
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import aiohttp
import yaml
from kubernetes.aio import config as loaders
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config.kube_config import KubeConfigLoader

from abreast.api import names
from abreast.api.objects import Raw
from abreast.api.text import one_line
from abreast.kube.errors import SetupError
from abreast.kube.proxy import proxy_for

logger = logging.getLogger(__name__)

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REFRESH_SECONDS = 60
_IDLE_SECONDS = 50  # a load balancer may silently drop a connection that is idle for 60 seconds
_FILES = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass
class Credentials:
    configuration: Configuration
    namespace: str  # the kubeconfig context's or the pod's; the operator runs in this namespace
    _reload: Callable[[], Awaitable[object]] | None = None
    _fresh_until: float = 0
    impersonation: Sequence[tuple[str, str]] = ()  # Impersonate-* headers

    @property
    def server(self) -> str:
        return str(self.configuration.host)

    async def headers(self) -> list[tuple[str, str]]:
        """Return the headers for a request, reloading the credentials periodically.

        Tokens from files and exec plugins expire, and the Kubernetes client library does not renew them.
        """
        if self._reload and time.monotonic() > self._fresh_until:
            self._fresh_until = time.monotonic() + _REFRESH_SECONDS
            try:
                await self._reload()
            except Exception as error:  # the current token may still be valid
                logger.warning("Can't renew the credentials: %s", type(error).__name__)
        token = await self.configuration.get_api_key_with_prefix("BearerToken")
        authorization = [("Authorization", token.strip())] if token else []
        return [("User-Agent", names.FIELD_MANAGER), *authorization, *self.impersonation]

    def expire(self) -> None:
        self._fresh_until = 0

    def session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        """Create an HTTP session. Each request must still add `headers()` and the TLS server name."""
        context = RESTClientObject(self.configuration).ssl_context
        return aiohttp.ClientSession(
            # No connection limit: `Client` limits its own requests, and watches must not count towards a limit.
            connector=aiohttp.TCPConnector(ssl=context, limit=0, keepalive_timeout=_IDLE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=self.configuration.proxy,
            read_bufsize=2**21,
            middlewares=middlewares,
        )

    async def sign(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        """An aiohttp middleware that adds the headers and the TLS server name to kopf's requests."""
        request.headers.update(await self.headers())
        request.server_hostname = self.configuration.tls_server_name
        response = await send(request)
        if response.status == 401:
            self.expire()
        return response


async def load_credentials(*kubeconfigs: Path | None, context: str | None = None) -> Credentials:
    """Load credentials from the kubeconfig files or, if none is given, from the pod's ServiceAccount."""
    paths = list(filter(None, kubeconfigs))
    credentials = await _from_files(paths, context) if paths else _from_pod()
    # Python 3.13 requires certificate extensions that older clusters' CAs lack. kubectl does not require them.
    credentials.configuration.disable_strict_ssl_verification = True
    credentials.configuration.proxy = credentials.configuration.proxy or proxy_for(credentials.server)
    return credentials


async def _from_files(paths: Sequence[Path], context: str | None) -> Credentials:
    configuration, path = Configuration(), os.pathsep.join(map(str, paths))
    try:
        loader = _loader(paths, context)
        headers = impersonating(loader._user.value if loader._user else {})
        await loader.load_and_set(configuration)
        if urlsplit(getattr(loader, "host", "")).scheme not in ("http", "https"):
            raise ValueError("its cluster has no server that begins with https://")
        RESTClientObject(configuration)  # fails now if the certificates can't be read
    except ssl.SSLError as error:
        raise SetupError(f"the kubeconfig {path} holds a certificate or key that can't be read") from error
    except OSError as error:
        raise SetupError(f"can't read the kubeconfig {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:  # the error's text would quote the file, which holds secrets
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"the kubeconfig {path} is not valid YAML at line {line}") from error
    except Exception as error:  # a malformed kubeconfig can make the loader raise anything
        raise SetupError(f"the kubeconfig {path} is not usable: {one_line(str(error))}") from error
    namespace = loader.current_context["context"].get("namespace") or "default"
    fresh_until = time.monotonic() + _REFRESH_SECONDS
    return Credentials(
        configuration, namespace, lambda: _loader(paths, context).load_and_set(configuration), fresh_until, headers
    )


def impersonating(user: Raw) -> list[tuple[str, str]]:
    """Return the impersonation headers for a kubeconfig's `user`.

    The library's loader silently ignores these fields.
    """
    headers = [(f"Impersonate-{name}", user[key]) for name, key in (("User", "as"), ("Uid", "as-uid")) if user.get(key)]
    headers += [("Impersonate-Group", group) for group in user.get("as-groups") or ()]
    extras = (user.get("as-user-extra") or {}).items()
    return headers + [(f"Impersonate-Extra-{quote(key, safe='')}", each) for key, values in extras for each in values]


def _loader(paths: Sequence[Path], context: str | None) -> KubeConfigLoader:
    """Merge the kubeconfig files. As in kubectl, the first file to define a name wins."""
    merged: dict[str, Any] = {"clusters": [], "users": [], "contexts": [], "current-context": context}
    for path in paths:
        content = yaml.safe_load(path.read_bytes())  # as bytes, so that a byte-order mark is understood
        content = content if isinstance(content, dict) else {}
        merged["current-context"] = merged["current-context"] or content.get("current-context")
        for section in ("clusters", "users", "contexts"):
            known = {each["name"] for each in merged[section]}
            for each in (each for each in content.get(section) or () if each["name"] not in known):
                fields = each.get(section[:-1]) or {}
                fields.update({key: str(path.absolute().parent / fields[key]) for key in _FILES if fields.get(key)})
                merged[section].append(each)
    if not merged["current-context"]:
        raise ValueError("it has no current-context")
    if merged["current-context"] not in {each["name"] for each in merged["contexts"]}:
        raise ValueError(f"it has no context named {merged['current-context']}")
    return KubeConfigLoader(merged, config_base_path=str(paths[0].absolute().parent))


def _from_pod() -> Credentials:
    if "KUBERNETES_SERVICE_HOST" not in os.environ or not _NAMESPACE_FILE.exists():
        raise SetupError(
            "no kubeconfig, and not in a pod with a ServiceAccount; name the cluster with --kubeconfig FILE"
        )
    configuration = Configuration()
    try:
        loaders.load_incluster_config(configuration)
    except loaders.ConfigException as error:
        raise SetupError(f"can't use the pod's ServiceAccount: {error}") from error
    return Credentials(configuration, _NAMESPACE_FILE.read_text().strip())
