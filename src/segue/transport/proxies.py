"""Which proxy a provider is reached through. It is worked out once: aiohttp's `trust_env` would do so on each call."""

import ipaddress
from urllib.parse import urlsplit

from segue.config import expand_variables
from segue.config.settings import Provider, Proxy
from segue.core.errors import ConfigError
from segue.core.secret import Secret, redact

_SCHEMES = {
    "http": "http",
    "https": "https",
    "socks5": "socks5",
    "socks5h": "socks5",
    "socks": "socks5",
    "socks4": "socks4",
}


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def choose_proxy(url: str, name: str, provider: Provider, general: Secret | Proxy) -> tuple[Secret | None, str]:
    """The proxy for a provider's URL, or None to go direct; and where that choice came from."""
    own, parts = provider.proxy is not None, urlsplit(url)
    given, source = (provider.proxy, f"providers.{name}.proxy") if provider.proxy is not None else (general, "proxy")
    setting = given if isinstance(given, Proxy) else Proxy(mode="off") if given == "off" else Proxy(url=given)
    if setting.mode == "off" or (setting.mode == "overseas" and not provider.overseas):
        return None, f"{source}.mode"
    if is_loopback(parts.hostname or "") and not (own and setting.url):
        return None, "loopback"
    if address := setting.url or (general.url if isinstance(general, Proxy) else general != "off" and general):
        return _normal(expand_variables(address, source), source), source
    from urllib.request import getproxies, proxy_bypass

    found = getproxies()
    scheme = parts.scheme if parts.scheme in found else "all"
    if scheme not in found:
        return None, "no proxy is set"
    if proxy_bypass(parts.netloc):
        return None, "NO_PROXY"
    source = f"{scheme.upper()}_PROXY or the system's settings"
    return _normal(found[scheme], source), source


def _normal(address: str, source: str) -> Secret:
    scheme, _, rest = (address if "://" in address else f"http://{address}").partition("://")
    if scheme.lower() not in _SCHEMES:
        raise ConfigError(
            f"The proxy {redact(address)} (from {source}) must start with http://, https:// or socks5://."
        )
    return Secret(f"{_SCHEMES[scheme.lower()]}://{rest}")
