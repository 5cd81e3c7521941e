"""The repairs that turn a request into a view, in order."""

from collections.abc import Callable

from segue.catalog.facts import Model
from segue.core.messages import Message
from segue.core.replies import Change
from segue.core.requests import Request
from segue.core.views import View
from segue.handoff.binding import drop_unbound_thinking
from segue.handoff.calls import pair_calls
from segue.handoff.emulation import emulate_tools
from segue.handoff.output import ask_for_output
from segue.handoff.parameters import choose_reasoning, drop_refused, limit_output
from segue.handoff.parts import repair_messages
from segue.handoff.passing import pass_fields, pass_output
from segue.handoff.roles import order_roles
from segue.handoff.tools import adapt_tools

REPAIRS: tuple[Callable[[View, Model], None], ...] = (
    repair_messages,
    pair_calls,
    adapt_tools,
    emulate_tools,
    pass_output,
    ask_for_output,
    order_roles,
    drop_unbound_thinking,
    limit_output,
    choose_reasoning,
    drop_refused,
    pass_fields,
)


def view_for(request: Request, model: Model) -> View:
    """The request as `model` accepts it. The request and its messages are left as they are."""
    system = request.options.get("system")
    messages = [Message.of("system", system), *request.messages] if system else list(request.messages)
    view = View(messages, request.tools, request.options.copy(), request.schema)
    for repair in REPAIRS:
        repair(view, model)
    if view.changes:
        counts: dict[tuple[str, str], int] = {}
        for change in view.changes:
            counts[change.kind, change.detail] = counts.get((change.kind, change.detail), 0) + change.count
        view.changes = [Change(kind, detail, count) for (kind, detail), count in counts.items()]
    return view
