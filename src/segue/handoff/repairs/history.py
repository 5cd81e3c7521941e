"""The repairs of messages, in order.

To add one, write one function and put it in `REPAIRS`. What it does to a message must depend only on the messages
before it. A growing conversation then keeps its prefix, and with that the provider's prompt cache.
"""

from collections.abc import Callable

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.core.tokens import estimate_messages, estimate_tools
from segue.core.views import View
from segue.handoff.repairs.emulation import write_calls_as_text
from segue.handoff.repairs.parts import repair_messages
from segue.handoff.repairs.roles import add_instructions, order_roles
from segue.handoff.repairs.state import ChangeCounter, RepairState
from segue.handoff.repairs.thinking import drop_unbound_thinking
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
    """Put the `system` option before the messages, repair them all, and estimate the size of the view."""
    messages = view.messages
    system = view.options.get("system")
    if system:
        messages = [Message.of("system", system), *messages]
    state = RepairState(messages, view, ChangeCounter())
    for repair in REPAIRS:
        repair(state, model)
    view.messages = state.messages
    view.tokens = estimate_messages(view.messages) + estimate_tools(view.tools)
    if state.changes.counts:
        view.changes = state.changes.to_list() + view.changes
