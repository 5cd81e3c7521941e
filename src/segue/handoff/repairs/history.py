"""The repairs of messages, in order.

Each depends only on what comes before it, so a growing conversation keeps its prefix and the provider's cache.
"""

from collections.abc import Callable

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.messages import Message
from segue.core.views import View
from segue.handoff.repairs.emulation import write_calls_as_text
from segue.handoff.repairs.parts import repair_messages
from segue.handoff.repairs.roles import add_instructions, order_roles
from segue.handoff.repairs.state import RepairState
from segue.handoff.repairs.thinking import drop_unbound_thinking, tools_digest
from segue.handoff.repairs.tool_calls import pair_calls

REPAIRS: tuple[Callable[[RepairState, Model], None], ...] = (
    repair_messages,
    pair_calls,
    write_calls_as_text,
    add_instructions,
    order_roles,
    drop_unbound_thinking,
)


def repair_history(view: View, model: Model) -> None:
    """Repair the messages, and measure them."""
    system = view.options.get("system")
    messages = [Message.of("system", system), *view.messages] if system else view.messages
    state = RepairState(messages, view.instructions, view.originals, tools_digest(view, model))
    for repair in REPAIRS:
        repair(state, model)
    view.messages = state.messages
    view.tokens = sum(map(tokens.estimate_message, state.messages)) + tokens.estimate_tools(view.tools)
    view.changes = state.noted() + view.changes
