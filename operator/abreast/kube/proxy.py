"""Reads HTTPS_PROXY and NO_PROXY as kubectl does.

aiohttp's `trust_env` is not used because it does not understand CIDR ranges, also reads ~/.netrc, and waits for two
threads on every request.
"""

from ipaddress import ip_address, ip_network
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass


def proxy_for(server: str) -> str | None:
    url, proxies = urlsplit(server), getproxies_environment()
    host, proxy = url.hostname or "", proxies.get(url.scheme)
    ranges = ("127.0.0.0/8", "::1", *proxies.get("no", "").split(","))
    if not proxy or host == "localhost" or any(_is_in(host, each) for each in ranges) or proxy_bypass(url.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_in(host: str, addresses: str) -> bool:
    try:
        return ip_address(host) in ip_network(addresses.strip(), strict=False)
    except ValueError:  # the host or the NO_PROXY entry is a DNS name
        return False
