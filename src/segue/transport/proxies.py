"""Chooses the proxy through which a provider is reached.

The caller chooses once and keeps the result. aiohttp's `trust_env` would read the environment for every request.
"""

import ipaddress
from urllib.parse import SplitResult, urlsplit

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
"""The schemes that a user may write, each with the one that aiohttp or aiohttp-socks knows it by."""


def is_loopback(host: str) -> bool:
    """Tell whether a host name or an IP address always means this machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def choose_proxy(url: str, name: str, provider: Provider, general: Secret | Proxy) -> tuple[Secret | None, str]:
    """Choose the proxy for a URL from the provider's setting, the top-level setting or the environment.

    Args:
        url: The address to reach.
        name: The provider's name.
        provider: The provider's settings.
        general: The top-level `proxy` setting.

    Returns:
        The proxy's URL, or None to connect directly. With it comes the reason for that choice, to show to the user.

    Raises:
        ConfigError: The proxy's URL has an unknown scheme, or needs a variable that is not set.
    """
    url_parts = urlsplit(url)
    top_level = _to_long_form(general)
    if provider.proxy is None:
        setting = top_level
        source = "proxy"
    else:
        setting = _to_long_form(provider.proxy)
        source = f"providers.{name}.proxy"

    if setting.mode == "off" or (setting.mode == "overseas" and not provider.overseas):
        return None, f"{source}.mode"
    provider_has_own_url = provider.proxy is not None and bool(setting.url)
    if is_loopback(url_parts.hostname or "") and not provider_has_own_url:
        return None, "loopback"
    proxy_url = setting.url or top_level.url
    if proxy_url:
        return _normalize_proxy_url(expand_variables(proxy_url, source), source), source
    return _choose_from_environment(url_parts)


def _to_long_form(setting: Secret | Proxy) -> Proxy:
    """Turn a setting that is a URL or `off` into the `Proxy` that it stands for."""
    if isinstance(setting, Proxy):
        return setting
    if setting == "off":
        return Proxy(mode="off")
    return Proxy(url=setting)


def _choose_from_environment(url_parts: SplitResult) -> tuple[Secret | None, str]:
    """Choose a proxy by the usual variables, or by the operating system's settings."""
    from urllib.request import getproxies, proxy_bypass  # Imported late, to keep start-up short.

    proxies = getproxies()
    scheme = url_parts.scheme if url_parts.scheme in proxies else "all"
    if scheme not in proxies:
        return None, "no proxy is set"
    if proxy_bypass(url_parts.netloc):
        return None, "NO_PROXY"
    source = f"{scheme.upper()}_PROXY or the system's settings"
    return _normalize_proxy_url(proxies[scheme], source), source


def _normalize_proxy_url(address: str, source: str) -> Secret:
    """Give a proxy's address one of the schemes that the connectors know. Without a scheme, it is an HTTP proxy."""
    url = address if "://" in address else f"http://{address}"
    written_scheme, _, rest = url.partition("://")
    scheme = _SCHEMES.get(written_scheme.lower())
    if scheme is None:
        raise ConfigError(
            f"The proxy {redact(address)} (from {source}) must start with http://, https:// or socks5://."
        )
    return Secret(f"{scheme}://{rest}")
