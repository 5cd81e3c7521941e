"""The TLS setup of Segue's connections: which certificate authorities are trusted."""

import functools
import os
import ssl

from segue.core.errors import ConfigError
from segue.core.extras import require


def get_tls_context(ca: str | None) -> ssl.SSLContext:
    """Return the TLS context for a `ca` setting. A context is slow to make, so each is made once and shared.

    Args:
        ca: A PEM file or a folder of authorities. They are trusted in addition to OpenSSL's defaults, which follow
            `SSL_CERT_FILE` and `SSL_CERT_DIR`. `system` stands for the operating system's own store.

    Raises:
        ConfigError: The authorities cannot be loaded.
    """
    return _make_tls_context(ca, os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _make_tls_context(ca: str | None, _cert_file: str | None, _cert_folder: str | None) -> ssl.SSLContext:
    """Make a TLS context. OpenSSL reads the two variables itself, so here they are only part of the cache's key."""
    if ca == "system":
        system_context: ssl.SSLContext = require("truststore", "truststore").SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return system_context
    context = ssl.create_default_context()
    if ca:
        path = os.path.expanduser(ca)
        try:
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
        except OSError as error:
            raise ConfigError(f"Cannot load the certificate authority {ca}: {error.strerror}.") from None
    return context
