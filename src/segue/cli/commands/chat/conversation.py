"""The state of a running chat: its session, its model, and what goes with the next message."""

import contextlib
from collections.abc import Sequence

from msgspec.structs import replace

from segue.agent.session import Session
from segue.agent.state import SessionState
from segue.cli.call_options import add_output_limit
from segue.cli.commands.chat.approvals import ToolApprovals
from segue.cli.model_choice import choose_default_model, preview_plan
from segue.cli.terminal.quantities import format_cost, format_usage
from segue.cli.terminal.standard_streams import print_notice, print_warning
from segue.cli.terminal.stream_output import show_stream
from segue.client import Client
from segue.core import bridge
from segue.core.errors import ConfigError
from segue.core.messages import Part
from segue.core.options import Options
from segue.core.records import Change
from segue.core.tools import Tool

_SMALL_WINDOW_TOKENS = 16_384


class Conversation:
    """One saved chat, which may be new or continued.

    `options` are those of the command line. A model or a system prompt among them replaces the stored one.

    Attributes:
        session: The stored session. `/fork` replaces it.
        model: The model or route of the next turn.
        system: The system prompt, if there is one.
        attachments: The files that go with the next message.
        show_reasoning: Whether the terminal shows what the model thinks.
        has_ended: Whether the user has asked to leave.
    """

    def __init__(
        self, client: Client, session_id: str | None, options: Options, tools: list[Tool], *, show_reasoning: bool
    ) -> None:
        self.attachments: list[Part] = []
        self.show_reasoning = show_reasoning
        self.has_ended = False
        self._client = client
        self._tools = tools
        self._approvals = ToolApprovals()
        self._reported_changes: set[str] = set()

        # The model and the system prompt belong to the session. The other options are sent with each turn.
        self._turn_options = options.copy()
        given_model = self._turn_options.pop("model", None)
        given_system = self._turn_options.pop("system", None)

        snapshot = bridge.run(client.repository.read(session_id)) if session_id else None
        stored = snapshot.state if snapshot else SessionState()
        self.system: str | None = stored.system if given_system is None else given_system
        self.model: str = given_model or stored.model or choose_default_model(client)
        self.session = self._open_session(session_id)

        if snapshot is None:
            self._check_model(self.model)
        elif self.model != stored.model:
            self.switch_model(self.model)
        else:
            # A saved chat opens even if its model cannot be called. The first turn says why, and `/model` can fix it.
            with contextlib.suppress(ConfigError):
                self._check_model(self.model)

    def send(self, text: str) -> None:
        """Send a message with the attachments, show the reply, and say what it cost."""
        self._approvals.reset()
        options = add_output_limit(self.model, self._turn_options)
        stream = self.session.stream([*self.attachments, text], **options)
        on_tool_call = self._approvals.ask_user if self._tools else None
        reply = show_stream(stream, show_reasoning=self.show_reasoning, on_tool_call=on_tool_call)
        self.attachments = []
        self._report_new_changes(reply.changes)
        tokens = format_usage(reply.usage, show_cached=True)
        print_notice(f"{reply.model} · {tokens} · {format_cost(reply.cost)}")

    def switch_model(self, model: str) -> None:
        """Go on with another model or route, and say what that changes.

        Raises:
            ConfigError: The model does not exist or cannot be called. The chat then keeps its model.
        """
        self._check_model(model)
        changes = self.session.switch(model)
        self.model = model
        if changes:
            print_notice(f"Switched to {model}.")
        else:
            print_notice(f"Switched to {model}. It sees the whole conversation.")
        self._reported_changes = set()
        self._report_new_changes(changes)
        self._warn_of_model_limits()

    def set_system_prompt(self, text: str) -> None:
        """Replace the system prompt. A chat that is not stored yet stores it with its first message."""
        repository = self._client.repository
        snapshot = bridge.run(repository.read(self.session.id))
        if snapshot is not None:
            bridge.run(repository.update(snapshot, replace(snapshot.state, system=text)))
        self.system = text
        # A session keeps the system prompt that it was opened with, so it is opened again.
        self.session = self._open_session(self.session.id)

    def _open_session(self, session_id: str | None) -> Session:
        return self._client.session(
            session_id,
            model=self.model,
            system=self.system,
            tools=self._tools,
            approve=self._approvals.wait_for_decision,
        )

    def _check_model(self, model: str) -> None:
        """Raise a `ConfigError` if a model cannot be called. A route needs only one usable target."""
        for change in self.session.preview(model):
            if change.kind == "config" and not self._has_usable_target(model):
                raise ConfigError(change.detail)

    def _has_usable_target(self, model: str) -> bool:
        """Tell whether any target behind a name is local, or has an address and a key."""
        targets = preview_plan(self._client, model).targets
        return any(target.endpoint.base_url or target.provider.embedded for target in targets)

    def _warn_of_model_limits(self) -> None:
        """Warn if the model has a small window, or no tool calling of its own."""
        facts = preview_plan(self._client, self.model).first.model.facts
        if facts.window and facts.window < _SMALL_WINDOW_TOKENS:
            print_warning(f"Its window is small, {facts.window:,} tokens: older turns are summarised and recalled.")
        if facts.tools == "none":
            print_warning("It cannot call tools.")
        elif facts.tools == "emulated":
            print_warning("It has no tool calling of its own, so tools are emulated in the prompt.")

    def _report_new_changes(self, changes: Sequence[Change]) -> None:
        """Print the changes that the last turn did not have. Most changes repeat on every turn."""
        for change in changes:
            if change.detail not in self._reported_changes:
                print_notice(f"Note: {change}")
        self._reported_changes = {change.detail for change in changes}
