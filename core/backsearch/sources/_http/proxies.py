"""Which proxy the environment names for a URL, read as httpx reads it."""

import sys
from urllib.parse import urlsplit
from urllib.request import getproxies, getproxies_environment

from backsearch._errors import ConfigurationError


def proxy_for(url: str, *, is_forked: bool) -> str | None:
    # Asking macOS for its own proxy settings can crash a forked child.
    proxies = getproxies_environment() if is_forked and sys.platform == "darwin" else getproxies()
    scheme = urlsplit(url).scheme
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or any(_exempts(entry.strip(), url) for entry in proxies.get("no", "").split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not proxy.lower().startswith(("http://", "https://")):
        raise ConfigurationError(
            f"Only HTTP proxies are supported. Set {scheme.upper()}_PROXY to one, or use NO_PROXY."
        )
    return proxy


def _exempts(entry: str, url: str) -> bool:
    """Whether one entry of `NO_PROXY` covers the URL."""
    target = urlsplit(url)
    host = target.hostname or ""
    if entry in ("*", host):
        return True
    try:
        pattern = urlsplit(entry if "://" in entry else f"all://{entry}")
        port = pattern.port
    except ValueError:
        return False
    if not entry or pattern.scheme not in ("all", target.scheme) or port not in (None, target.port):
        return False
    name = pattern.hostname or "*"
    if "://" in entry and not name.startswith("*"):
        return host == name
    name = name.lstrip("*")
    return not name or host == name or host.endswith("." + name.lstrip("."))
