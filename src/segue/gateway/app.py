"""The gateway as an ASGI application."""

from starlette.applications import Starlette
from starlette.types import ASGIApp, Receive, Scope, Send

from segue.client import Client
from segue.gateway.access.authentication import Authenticator
from segue.gateway.inference.endpoint import InferenceService
from segue.gateway.keys import Keys
from segue.gateway.routes import build_not_found_endpoint, build_routes


class Gateway:
    """An ASGI app that serves a client. Run it with `segue serve`, or mount it in an app of your own.

    Args:
        client: The client that makes the calls. Its config says which models and routes are served.
        workers: The number of processes that serve the gateway. With more than one, a key's limits need Redis.

    Attributes:
        client: The client that was given.
        keys: The keys that callers sign in with. Until there is one, only localhost is served.

    Example:
        ```python
        gateway = Gateway(segue.Client("segue.yaml"))
        app = Starlette(routes=[Mount("/llm", gateway)])
        ```
    """

    def __init__(self, client: Client, workers: int = 1) -> None:
        self.client = client
        self.keys = Keys(client.runtime.storage)
        _ = client.metrics  # A client collects metrics only from the first time that it is asked for them.

        authenticator = Authenticator(self.keys)
        self._app = _StarletteWithoutMiddleware(routes=build_routes(authenticator, InferenceService(client, workers)))
        self._app.state.client = client
        self._app.router.redirect_slashes = False
        self._app.router.default = build_not_found_endpoint(authenticator)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            await self._app(scope, receive, send)


class _StarletteWithoutMiddleware(Starlette):
    """Starlette without its error handlers, which would wrap every chunk of every stream.

    They are not needed, because each `Endpoint` answers errors by itself, in the format of its callers.
    """

    def build_middleware_stack(self) -> ASGIApp:
        return self.router
