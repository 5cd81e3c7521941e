"""Segue: one interface to every LLM, in which a conversation moves between models without breaking or forgetting."""

from typing import TYPE_CHECKING

__all__ = [
    "Agent",
    "AsyncStream",
    "Attempt",
    "Audio",
    "AuthError",
    "BadRequestError",
    "BudgetError",
    "Change",
    "Client",
    "ConfigError",
    "ContextOverflowError",
    "Embeddings",
    "Error",
    "Event",
    "File",
    "Format",
    "Image",
    "Input",
    "InputError",
    "JsonFormatter",
    "Memory",
    "Message",
    "NetworkError",
    "NotFoundError",
    "Opaque",
    "Options",
    "OutputError",
    "ProviderError",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "ReasoningDelta",
    "Reply",
    "Request",
    "Restart",
    "ServerError",
    "Session",
    "SessionError",
    "Store",
    "StoreError",
    "Stream",
    "StreamError",
    "Team",
    "TeamResult",
    "Text",
    "TextDelta",
    "Tool",
    "ToolCall",
    "ToolCallDelta",
    "ToolResult",
    "Total",
    "Usage",
    "VectorStore",
    "Wait",
    "attach",
    "register_format",
    "tool",
]

if TYPE_CHECKING:
    from segue.agent.agents import Agent
    from segue.agent.session import Session
    from segue.agent.teams import Team, TeamResult
    from segue.calls.operations.embed import Embeddings
    from segue.client import Client
    from segue.core.errors import (
        AuthError,
        BadRequestError,
        BudgetError,
        ConfigError,
        ContextOverflowError,
        Error,
        InputError,
        NetworkError,
        NotFoundError,
        OutputError,
        ProviderError,
        QuotaError,
        RateLimitError,
        ServerError,
        SessionError,
        StoreError,
        StreamError,
    )
    from segue.core.events import Event, ReasoningDelta, Restart, TextDelta, ToolCallDelta, Wait
    from segue.core.inputs import Input
    from segue.core.messages import Audio, File, Image, Message, Opaque, Reasoning, Text, ToolCall, ToolResult, attach
    from segue.core.replies import Attempt, Change, Reply, Usage
    from segue.core.requests import Options, Request
    from segue.core.streams import AsyncStream, Stream
    from segue.core.tools import Tool, tool
    from segue.storage import Memory, Store, Total, VectorStore
    from segue.telemetry.logs import JsonFormatter
    from segue.wire.format import Format, register_format
else:
    _HOMES = "core.errors core.messages core.events core.replies core.tools core.requests core.streams"
    _HOMES += " storage telemetry.logs wire.format client agent.teams"

    def __getattr__(name: str) -> object:
        """Import a name on first use, the lightest modules first, so that `import segue` costs nothing."""
        import importlib

        for home in _HOMES.split() if name in __all__ else ():
            if value := getattr(importlib.import_module(f"segue.{home}"), name, None):
                globals()[name] = value
                return value
        raise AttributeError(f"module 'segue' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
