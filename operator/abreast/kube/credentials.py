"""Where the API server is and who we are to it. The user's ~/.kube/config is never a fallback."""

import os
import ssl
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import yaml
from kubernetes.aio import config as loaders
from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject

from abreast.gang.words import one_line
from abreast.kube.errors import SetupError

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_REFRESH_SECONDS = 60


@dataclass
class Credentials:
    configuration: Configuration
    namespace: str  # the operator's own
    _reload: Callable[[], Awaitable[object]] | None = None
    _fresh_until: float = 0

    @property
    def server(self) -> str:
        return str(self.configuration.host)

    async def headers(self) -> dict[str, str]:
        """Tokens from files and exec plugins expire, and the client does not renew them by itself."""
        if self._reload and time.monotonic() > self._fresh_until:
            self._fresh_until = time.monotonic() + _REFRESH_SECONDS
            await self._reload()
        token = await self.configuration.get_api_key_with_prefix("BearerToken")
        return {"User-Agent": "abreast"} | ({"Authorization": token.strip()} if token else {})

    def expire(self) -> None:
        self._fresh_until = 0

    def transport(self) -> RESTClientObject:
        return RESTClientObject(self.configuration)

    def session(self) -> aiohttp.ClientSession:
        """The same connection as a plain session, for kopf."""

        async def sign(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
            request.headers.update(await self.headers())
            request.server_hostname = self.configuration.tls_server_name
            return await send(request)

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.transport().ssl_context),
            proxy=self.configuration.proxy,
            trust_env=_may_use_proxy(self.server),
            middlewares=(sign,),
        )


async def load_credentials(kubeconfig: Path | None) -> Credentials:
    """From the file, or without one from the pod's ServiceAccount."""
    credentials = await _from_file(kubeconfig) if kubeconfig else _from_pod()
    if not _may_use_proxy(credentials.server):
        credentials.configuration.proxy = None
        credentials.configuration.client_session_kwargs = {"trust_env": False}
    return credentials


async def _from_file(path: Path) -> Credentials:
    configuration = Configuration()
    try:
        content = yaml.safe_load(path.read_bytes())  # as bytes, so that a byte-order mark is understood
        if not isinstance(content, dict) or not content.get("current-context"):
            raise ValueError("it has no current-context")
        loader = loaders.kube_config.KubeConfigLoader(content, config_base_path=str(path.parent.absolute()))
        await loader.load_and_set(configuration)
        if urlsplit(getattr(loader, "host", "")).scheme not in ("http", "https"):
            raise ValueError("its cluster has no server that begins with https://")
        RESTClientObject(configuration)  # reads the certificates
    except ssl.SSLError as error:
        raise SetupError(f"the kubeconfig {path} holds a certificate or key that can't be read") from error
    except OSError as error:
        raise SetupError(f"can't read the kubeconfig {path}: {error.strerror}") from error
    except yaml.MarkedYAMLError as error:  # its text would quote the file, which holds secrets
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise SetupError(f"the kubeconfig {path} is not valid YAML at line {line}") from error
    except Exception as error:  # the loader raises whatever a wrong shape leads to
        raise SetupError(f"the kubeconfig {path} is not usable: {one_line(str(error))}") from error
    namespace = loader.current_context["context"].get("namespace") or "default"
    return Credentials(configuration, namespace, lambda: loader.load_and_set(configuration))


def _from_pod() -> Credentials:
    if "KUBERNETES_SERVICE_HOST" not in os.environ or not _NAMESPACE_FILE.exists():
        raise SetupError("not in a pod with a ServiceAccount, so name the cluster with --kubeconfig FILE")
    configuration = Configuration()
    try:
        loaders.load_incluster_config(configuration)
    except loaders.ConfigException as error:
        raise SetupError(f"can't use the pod's ServiceAccount: {error}") from error
    return Credentials(configuration, _NAMESPACE_FILE.read_text().strip())


def _may_use_proxy(server: str) -> bool:
    """Like kubectl, never for this machine."""
    return urlsplit(server).hostname not in ("127.0.0.1", "::1", "localhost")
