"""What a request says that only one API format can express.

It goes on to a model of the same format. For any other model it is left out, and each field is reported as a change.
"""

from collections.abc import Iterator

from segue.catalog.facts import Facts, Model
from segue.core.errors import BadRequestError
from segue.core.json import Json, merge
from segue.core.messages import Message
from segue.core.passthrough import Passthrough
from segue.core.tools import Tool
from segue.core.views import View
from segue.handoff.repairs.reasoning import find_level_change, has_reasoning_switch, limit_budget

_MAX_REPORTED_FIELDS = 100
_MAX_REPORTED_NAME_LENGTH = 80
_MANY_KEYS = 20
"""A dict with this many keys is reported by its own name, and a smaller one key by key."""
_NO_OUTPUT_LIMIT = 1 << 30

_Leaf = tuple[str, object]
"""The dotted path of a field, with its value if that is a string, and otherwise with the type of its value."""


def attach_passthrough(view: View, passthrough: Passthrough, model: Model) -> None:
    """Give a new view the request's passthrough, and its originals if they are in the model's format."""
    view.passthrough = passthrough
    if passthrough.api == model.api:
        view.originals = {id(original.value): original for original in passthrough.originals}


def pass_output(view: View, model: Model) -> None:
    """Leave the answer's schema as the caller spelled it, where the model can take that."""
    passthrough = view.passthrough
    if not passthrough or not passthrough.output or passthrough.api != model.api:
        return
    if model.facts.structured or _caller_knows_model(passthrough, model):
        view.schema = None
        view.options["extra"] = merge({model.provider: passthrough.output}, view.options.get("extra") or {})


def pass_fields(view: View, model: Model) -> None:
    """Send the caller's raw fields to a model of the same format, and report all that does not reach the model."""
    passthrough = view.passthrough
    if not passthrough:
        return
    left_out = list(passthrough.dropped)
    if passthrough.api == model.api:
        _add_fields(view, passthrough, model)
    elif passthrough.references:
        reference = passthrough.references[0]
        raise BadRequestError(f"{reference} names something that only a provider of {passthrough.api} holds")
    else:
        left_out += _name_untranslatable(passthrough)
    if passthrough.unknown_names:
        sent_names = _collect_sent_unknown_names(view)
        left_out += [name for name in passthrough.unknown_names if name not in sent_names]
    for name in left_out[:_MAX_REPORTED_FIELDS]:
        view.note("field", f"left out {name[:_MAX_REPORTED_NAME_LENGTH]}")


def _add_fields(view: View, passthrough: Passthrough, model: Model) -> None:
    """Lay the caller's fields under those that the view has, so that the config's `extra` wins."""
    fields = dict(passthrough.fields)
    if passthrough.provider_tools:
        fields["tools"] = passthrough.provider_tools
    if passthrough.max_tokens_field and model.facts.window is None and "max_tokens" in view.options:
        fields[passthrough.max_tokens_field] = view.options.pop("max_tokens")
    if _caller_knows_model(passthrough, model):
        fields.update(passthrough.managed_fields)
    has_only_provider_tools = passthrough.provider_tools and not view.offered
    if passthrough.tool_choice and ("tool_choice" in view.options or has_only_provider_tools):
        fields = merge(fields, passthrough.tool_choice)
    if passthrough.reasoning:
        fields = merge(fields, _pass_reasoning(view, passthrough, model))
    if fields:
        view.fields = merge(fields, view.fields)
    view.headers = dict(passthrough.headers)


def _pass_reasoning(view: View, passthrough: Passthrough, model: Model) -> Json:
    """Return the caller's own reasoning fields if the model takes them, and then undo Segue's choice of a level."""
    if not _takes_callers_reasoning(view, passthrough, model):
        view.note("parameter", "put the reasoning settings in the model's own terms")
        return {}
    requested = view.options.get("reasoning")
    if requested:
        level_change = find_level_change(requested, model.facts)
        view.changes = [change for change in view.changes if change != level_change]
    view.fields = _remove_fields(view.fields, _find_level_fields(view.fields, model.facts))
    max_tokens = view.options.get("max_tokens") or _NO_OUTPUT_LIMIT
    return limit_budget(passthrough.reasoning, max_tokens - 1)  # Claude's budget must be below `max_tokens`.


def _caller_knows_model(passthrough: Passthrough, model: Model) -> bool:
    """Tell whether the caller knows the model at least as well as the catalogue: it named it, or it is not listed."""
    return passthrough.model in (model.id, model.name) or model.facts.window is None


def _takes_callers_reasoning(view: View, passthrough: Passthrough, model: Model) -> bool:
    """Tell whether the reasoning settings may go to the model as the caller spelled them."""
    requested = view.options.get("reasoning")
    wants_reasoning = requested and requested != "off"
    if wants_reasoning and has_reasoning_switch(model.facts) and not view.thinking:
        return False  # Reasoning had to be turned off.
    if _caller_knows_model(passthrough, model):
        return True
    if not model.facts.reasoning:
        return False
    return not requested or _matches_levels(passthrough.reasoning, model.facts)


def _matches_levels(fields: Json, facts: Facts) -> bool:
    """Tell whether the model's own levels use some of these fields, and with the same words."""
    model_leaves = {leaf for level_fields in facts.efforts.values() for leaf in _collect_leaves(level_fields)}
    model_paths = {path for path, _ in model_leaves}
    comparable = {(path, value) for path, value in _collect_leaves(fields) if path in model_paths and value is not bool}
    return bool(comparable) and comparable <= model_leaves


def _find_level_fields(fields: Json, facts: Facts) -> Json:
    """Find the fields of the model's reasoning level that is among `fields`. They are empty if there is none."""
    leaves = _collect_leaves(fields)
    for level_fields in facts.efforts.values():
        if _collect_leaves(level_fields) <= leaves:
            return level_fields
    return {}


def _collect_leaves(value: object, path: str = "") -> set[_Leaf]:
    if isinstance(value, dict):
        return {leaf for key, inner in value.items() for leaf in _collect_leaves(inner, f"{path}.{key}")}
    return {(path, value if isinstance(value, str) else type(value))}


def _remove_fields(fields: Json, unwanted: Json) -> Json:
    """Copy `fields` without those in `unwanted`, at every depth. A dict that this leaves empty is removed too."""
    remaining = {name: value for name, value in fields.items() if name not in unwanted}
    for name, value in fields.items():
        if isinstance(value, dict) and isinstance(unwanted.get(name), dict):
            inner = _remove_fields(value, unwanted[name])
            if inner:
                remaining[name] = inner
    return remaining


def _name_untranslatable(passthrough: Passthrough) -> Iterator[str]:
    """Yield the names of the body fields and the provider's tools that a model of another format cannot get."""
    for name, value in passthrough.fields.items():
        if isinstance(value, dict) and len(value) < _MANY_KEYS:
            yield from (f"{name}.{key}" for key in value)
        else:
            yield name
    yield from passthrough.untranslatable
    for tool in passthrough.provider_tools:
        first_key = next(iter(tool), "")  # Gemini's tools have no type, and are named by their only key.
        yield f"the tool {tool.get('type') or first_key}"


def _collect_sent_unknown_names(view: View) -> set[str]:
    """Collect the names of the unknown fields that reach the model, inside messages and tools sent as written."""
    names: set[str] = set()
    values: list[Message | Tool] = [*view.messages, *view.tools]
    for value in values:
        original = view.find_original(value)
        if original and original.wire is not None:
            names.update(original.unknown_names)
    return names
