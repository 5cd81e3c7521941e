"""HTTP, proxies, TLS and the clocks on a connection."""
