"""The gateway: a `Client` behind the HTTP APIs of OpenAI, Anthropic and Gemini.

Start with `routes`, which lists every path, who may call it, and the function that serves it.

- `access/` finds out who is calling, and what they may ask for.
- `inference/` has the endpoints that call a model.
- `formats/` parses their requests and writes their responses.
- `info/` has the endpoints that list models and report health.
- `admin/` has the endpoints that give data to the operator.
- `ui/` has the operator's web page.
- `server` and `worker` run the gateway for `segue serve`.
"""

from typing import TYPE_CHECKING

from segue.core.extras import require

if TYPE_CHECKING:
    from segue.gateway.app import Gateway

__all__ = ["Gateway"]


def __getattr__(name: str) -> object:
    """Import `Gateway` on first use. It needs Starlette, and `segue keys` must work without that."""
    if name == "Gateway":
        return require("segue.gateway.app", "gateway").Gateway
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
