"""Which target is next, and whether it may be used. Routing decides, and sends nothing. Start at `router.py`."""
