"""Segue's speed and resilience, measured beside its peers on loopback. They read /proc, so they need Linux."""
