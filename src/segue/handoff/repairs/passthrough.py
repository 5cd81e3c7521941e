"""A gateway caller's raw fields go to a model of the same format. For any other, each is reported as left out."""

from collections.abc import Iterator
from typing import Any

from segue.catalog.facts import Facts, Model
from segue.core.errors import BadRequestError
from segue.core.json import Json, merge
from segue.core.passthrough import Passthrough
from segue.core.replies import Change
from segue.core.requests import Options
from segue.core.views import View
from segue.handoff.repairs.parameters import budgeted

_NAMED = 100
"""The most fields that are reported one by one."""


def pass_output(view: View, model: Model) -> None:
    """Leave the answer's schema as the caller spelled it, where the model can take that."""
    if not (passed := view.passthrough):
        return
    if passed.output and passed.api == model.api and (model.facts.structured or _known(passed, model)):
        view.schema = None
        view.options["extra"] = merge({model.provider: passed.output}, view.options.get("extra") or {})


def pass_fields(view: View, model: Model) -> None:
    """Lay the caller's raw fields under the operator's, and report all that does not reach the model."""
    if not (passed := view.passthrough):
        return
    lost = list(passed.dropped)
    if passed.api == model.api:
        fields = passed.fields | {"tools": passed.provider_tools} if passed.provider_tools else passed.fields
        if passed.max_tokens_field and model.facts.window is None and "max_tokens" in view.options:
            fields = fields | {passed.max_tokens_field: view.options.pop("max_tokens")}
        if passed.managed_fields and _known(passed, model):
            fields = fields | passed.managed_fields
        if passed.tool_choice and ("tool_choice" in view.options or (passed.provider_tools and not view.offered)):
            fields = merge(fields, passed.tool_choice)
        if passed.reasoning and _takes_reasoning(view, model, passed):
            level = next((f for f in model.facts.efforts.values() if _leaves(f) <= _leaves(view.fields)), {})
            view.changes = [change for change in view.changes if " reasoning=" not in change.detail]
            view.fields = _without(view.fields, level)
            fields = merge(fields, budgeted(passed.reasoning, (view.options.get("max_tokens") or 1 << 30) - 1))
        elif passed.reasoning:
            view.note("parameter", "put the reasoning settings in the model's own terms")
        if fields:
            view.fields = merge(fields, view.fields)
        view.headers = dict(passed.headers)
    elif passed.references:
        raise BadRequestError(f"{passed.references[0]} names something that only a provider of {passed.api} holds")
    else:
        lost = [*lost, *_names(passed.fields), *passed.untranslatable]
        lost += [f"the tool {tool.get('type') or next(iter(tool), '')}" for tool in passed.provider_tools]
    if passed.unknown_names:
        originals = [view.find_original(item) for items in (view.messages, view.tools) for item in items]
        sent = {name for found in originals if found and found.wire is not None for name in found.unknown_names}
        lost = lost + [name for name in passed.unknown_names if name not in sent]
    for name in lost[:_NAMED]:
        view.note("field", f"left out {name[:80]}")


def raw_fields(
    options: Options, passed: Passthrough | None, model: Model, passes: bool
) -> tuple[Json, tuple[Change, ...]]:
    """For embeddings and pictures: the `extra` fields, over a gateway caller's if those pass, and what is left out."""
    extra = (options.get("extra") or {}).get(model.provider, {})
    given = passed.fields if passed else {}
    if passes:
        return merge(given, extra), ()
    return extra, tuple(Change("field", f"left out {name[:80]}") for name in given)


def _known(passed: Passthrough, model: Model) -> bool:
    """Whether the caller knows the model at least as well as the catalogue: it named it, or it is unlisted."""
    return passed.model in (model.id, model.name) or model.facts.window is None


def _takes_reasoning(view: View, model: Model, passed: Passthrough) -> bool:
    facts, asked = model.facts, view.options.get("reasoning")
    if asked and asked != "off" and facts.reasoning and facts.efforts and not view.thinking:
        return False  # It had to be turned off.
    return _known(passed, model) or (facts.reasoning and (not asked or _speaks(facts, passed.reasoning)))


def _speaks(facts: Facts, spelled: Json) -> bool:
    """Whether the model's own levels use these fields, with these words."""
    own = {leaf for fields in facts.efforts.values() for leaf in _leaves(fields)}
    shared = {leaf for leaf in _leaves(spelled) if leaf[1] is not bool and leaf[0] in dict(own)}
    return bool(shared) and shared <= own


def _leaves(value: Any, path: str = "") -> set[tuple[str, object]]:
    """Each path with its word, or with the type of any other value."""
    if isinstance(value, dict):
        return {leaf for key, inner in value.items() for leaf in _leaves(inner, f"{path}.{key}")}
    return {(path, value if isinstance(value, str) else type(value))}


def _without(fields: Json, level: Json) -> Json:
    inner = {k: _without(v, level[k]) for k, v in fields.items() if isinstance(level.get(k), dict) and type(v) is dict}
    return {k: v for k, v in fields.items() if k not in level} | {k: v for k, v in inner.items() if v}


def _names(fields: Json) -> Iterator[str]:
    for name, value in fields.items():
        yield from [f"{name}.{key}" for key in value] if isinstance(value, dict) and len(value) < 20 else [name]
