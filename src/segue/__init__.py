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
    "Decoder",
    "Embeddings",
    "Error",
    "Event",
    "Facts",
    "File",
    "Format",
    "Framer",
    "Head",
    "Image",
    "Input",
    "InputError",
    "JsonFormatter",
    "Memory",
    "Message",
    "Model",
    "NetworkError",
    "NotFoundError",
    "Opaque",
    "Options",
    "Origin",
    "OutputError",
    "Part",
    "ProviderError",
    "QuotaError",
    "RateLimitError",
    "Reasoning",
    "ReasoningDelta",
    "Reply",
    "ReplyBuilder",
    "Request",
    "Restart",
    "ServerError",
    "Session",
    "SessionError",
    "Stop",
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
    "View",
    "Wait",
    "attach",
    "decode_message",
    "encode_message",
    "get_format",
    "register_format",
    "tool",
]

if TYPE_CHECKING:
    from segue.agent.agents import Agent
    from segue.agent.session import Session
    from segue.agent.teams import Team, TeamResult
    from segue.calls.operations.embed import Embeddings
    from segue.catalog.facts import Facts, Model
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
    from segue.core.messages import (
        Audio,
        File,
        Image,
        Message,
        Opaque,
        Origin,
        Part,
        Reasoning,
        Text,
        ToolCall,
        ToolResult,
        attach,
    )
    from segue.core.options import Options
    from segue.core.records import Attempt, Change, Usage
    from segue.core.replies import Reply, Stop
    from segue.core.requests import Request
    from segue.core.streams import AsyncStream, Stream
    from segue.core.tools import Tool, tool
    from segue.core.views import View
    from segue.storage import Head, Memory, Store, Total, VectorStore, decode_message, encode_message
    from segue.telemetry.logs import JsonFormatter
    from segue.wire import Decoder, Format, Framer, ReplyBuilder, get_format, register_format
else:
    _MODULES = (
        "core.errors",
        "core.messages",
        "core.events",
        "core.records",
        "core.replies",
        "core.tools",
        "core.inputs",
        "core.options",
        "core.requests",
        "core.streams",
        "core.views",
        "catalog.facts",
        "storage",
        "telemetry.logs",
        "wire",
        "client",
        "agent.teams",
    )
    """Where the public names are found, the quickest to import first."""

    def __getattr__(name: str) -> object:
        """Import a name on first use, so that `import segue` costs nothing."""
        import importlib

        if name in __all__:
            for module in _MODULES:
                value = getattr(importlib.import_module(f"segue.{module}"), name, None)
                if value is not None:
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'segue' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
