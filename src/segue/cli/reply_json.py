"""The JSON form of a reply, which `segue ask --json` and `segue batch` write."""

from segue.core.json import Json
from segue.core.replies import Reply


def reply_to_json(reply: Reply) -> Json:
    """Pick the fields of a reply that the manual promises to programs."""
    return {
        "text": reply.text,
        "reasoning": reply.reasoning,
        "tool_calls": reply.tool_calls,
        "model": reply.model,
        "stop": reply.stop,
        "usage": reply.usage,
        "cost": reply.cost,
        "changes": reply.changes,
    }
