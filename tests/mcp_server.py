"""An MCP server made with the official SDK: on stdio, or on HTTP at the port that is its argument."""

import os
import sys

from mcp.server import MCPServer
from mcp.server.mcpserver import Image

server = MCPServer("shop", log_level="INFO" if sys.argv[1:] else "ERROR")


@server.tool()
def price(item: str) -> str:
    """The price of an item."""
    if item == "crash":
        os._exit(1)
    if item == "ghost":
        raise ValueError("No such item")
    return f"{item} costs FACT-7{os.environ.get('CURRENCY', '')}{os.environ.get('OPENAI_API_KEY', '')}"


@server.tool()
def photo() -> Image:
    """A picture of the shop."""
    return Image(data=b"PNG", format="png")


if __name__ == "__main__":
    server.run(
        **{"transport": "streamable-http", "host": "127.0.0.1", "port": int(sys.argv[1])} if sys.argv[1:] else {}
    )
