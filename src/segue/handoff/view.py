"""Turning a request into a view, by running the repairs in order.

To add a repair of the tools, the options or the raw fields, write one function and put it in `REPAIRS`. A repair of
the messages goes in the list in `repairs/history.py`.
"""

from collections.abc import Callable

from segue.catalog.facts import Model
from segue.core.requests import Request
from segue.core.views import View
from segue.handoff.repairs.emulation import emulate_tools
from segue.handoff.repairs.history import repair_history
from segue.handoff.repairs.output import ask_for_output
from segue.handoff.repairs.parameters import add_extra_fields, drop_refused_options, limit_output
from segue.handoff.repairs.passthrough import attach_passthrough, pass_fields, pass_output
from segue.handoff.repairs.reasoning import choose_reasoning
from segue.handoff.repairs.tools import adapt_tools

REPAIRS: tuple[Callable[[View, Model], None], ...] = (
    adapt_tools,
    emulate_tools,
    pass_output,
    ask_for_output,
    repair_history,
    limit_output,
    choose_reasoning,
    drop_refused_options,
    add_extra_fields,
    pass_fields,
)
"""Each changes the view in place. It may replace a message, a tool or an option, but never changes one."""


def build_view(request: Request, model: Model) -> View:
    """Build the form of a request that `model` accepts. The request and all that it holds are left as they are.

    Raises:
        BadRequestError: The request refers to something that only a provider of another format holds.
    """
    view = View(list(request.messages), request.tools, request.options.copy(), request.schema)
    if request.passthrough:
        attach_passthrough(view, request.passthrough, model)
    for repair in REPAIRS:
        repair(view, model)
    return view
