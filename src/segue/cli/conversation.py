"""The state of `segue chat`: its session, its turns and its moves between models."""

import contextlib

from segue.agent.session import Session
from segue.cli import calls, terminal
from segue.cli.approvals import Approvals
from segue.cli.watching import watch
from segue.client import Client
from segue.core import bridge
from segue.core.errors import ConfigError
from segue.core.messages import Part
from segue.core.replies import Change
from segue.core.requests import Options
from segue.core.tools import Tool

_SMALL_WINDOW = 16_384


class Conversation:
    """One saved chat, new or stored. `options` are those of the command line."""

    def __init__(self, client: Client, id: str | None, options: Options, reasoning: bool, tools: list[Tool]) -> None:
        self.client, self.shows_reasoning, self.over = client, reasoning, False
        self.attached: list[Part] = []
        self._options, self._tools, self._approvals = options.copy(), tools, Approvals()
        self._told: set[str] = set()
        asked, system = self._options.pop("model", None), self._options.pop("system", None)
        stored = bridge.run(client.repository.read(id)) if id else None
        fields = stored.head.fields if stored else {}
        self.system: str | None = fields.get("system") if system is None else system
        self.model: str = asked or fields.get("model") or calls.default_model(client)
        self.session = self._open(id)
        if stored is None:
            self._preview(self.model)
        elif self.model != fields.get("model"):
            self.switch(self.model)
        else:
            with contextlib.suppress(ConfigError):  # The first turn will say why, and /model can mend it.
                self._preview(self.model)

    def _open(self, id: str | None) -> Session:
        """The one place where the chat's session is opened."""
        return self.client.session(
            id, model=self.model, system=self.system, tools=self._tools, approve=self._approvals.hook
        )

    def send(self, text: str) -> None:
        """Take one turn, and say what it cost."""
        self._approvals.reset()
        stream = self.session.stream([*self.attached, text], **calls.with_ceiling(self.model, self._options))
        reply = watch(stream, reasoning=self.shows_reasoning, on_call=self._approvals.ask if self._tools else None)
        self.attached = []
        self._tell(reply.changes)
        usage, about = reply.usage, "~" * reply.usage.estimated
        cached = f" ({usage.cache_read:,} cached)" if usage.cache_read else ""
        tokens = f"{about}{usage.input:,} in{cached}, {about}{usage.output:,} out"
        terminal.notice(f"{reply.model} · {tokens} · {terminal.dollars(reply.cost)}")

    def switch(self, model: str) -> None:
        """Go on with another model, and say what that changes."""
        self._preview(model)
        changes = self.session.switch(model)
        self.model, self._told = model, set()
        terminal.notice(f"Switched to {model}.{'' if changes else ' It sees the whole conversation.'}")
        self._tell(changes)
        target = calls.plan_for(self.client, model).first
        facts = target.model.facts
        if facts.window and facts.window < _SMALL_WINDOW:
            terminal.warning(f"Its window is small, {facts.window:,} tokens: older turns are summarised and recalled.")
        if facts.tools == "none":
            terminal.warning("It cannot call tools.")
        elif facts.tools == "emulated":
            terminal.warning("It has no tool calling of its own, so tools are emulated in the prompt.")

    def set_system(self, text: str) -> None:
        """Replace the system prompt."""
        bridge.run(self.client.repository.store.update(self.session.id, {"system": text}))
        self.system = text
        self.session = self._open(self.session.id)

    def _preview(self, model: str) -> None:
        """Refuse a model that cannot be called. A route can be, while one of its targets has an address and a key."""
        for change in self.session.preview(model):
            if change.kind == "config":
                targets = calls.plan_for(self.client, model).targets
                if not any(target.endpoint.base_url or target.provider.embedded for target in targets):
                    raise ConfigError(change.detail)

    def _tell(self, changes: list[Change] | tuple[Change, ...]) -> None:
        """Most changes hold for turn after turn, so each is told when it begins."""
        for change in changes:
            if change.detail not in self._told:
                terminal.notice(f"Note: {change}")
        self._told = {change.detail for change in changes}
