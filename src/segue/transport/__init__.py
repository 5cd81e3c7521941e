"""How requests reach a provider: connection pools, proxies, TLS, cloud sign-in and time limits."""
