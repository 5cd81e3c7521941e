"""The repairs that turn a request into a view, in order."""

from collections.abc import Callable

from segue.catalog.facts import Model
from segue.core.requests import Request
from segue.core.views import View
from segue.handoff.repairs.emulation import emulate_tools
from segue.handoff.repairs.history import repair_history
from segue.handoff.repairs.output import ask_for_output
from segue.handoff.repairs.parameters import choose_reasoning, drop_refused, limit_output
from segue.handoff.repairs.passthrough import pass_fields, pass_output
from segue.handoff.repairs.tools import adapt_tools

REPAIRS: tuple[Callable[[View, Model], None], ...] = (
    adapt_tools,
    emulate_tools,
    pass_output,
    ask_for_output,
    repair_history,
    limit_output,
    choose_reasoning,
    drop_refused,
    pass_fields,
)


def build_view(request: Request, model: Model) -> View:
    """The request as `model` accepts it. The request and its messages are left as they are."""
    view = View(list(request.messages), request.tools, request.options.copy(), request.schema)
    view.passthrough = passthrough = request.passthrough
    if passthrough and passthrough.api == model.api:
        view.originals = {id(original.value): original for original in passthrough.originals}
    for repair in REPAIRS:
        repair(view, model)
    return view
