"""Work that takes more than one call: sessions and their tool loop, agents, teams and MCP. Start at `session.py`."""
