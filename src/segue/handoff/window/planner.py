"""Fitting a history to a window, by a ladder in which each step runs only as far as needed.

1. The whole history, if it fits. (`parameters.limit_output` lowers the output reservation.)
2. The last turn's layout, if that still fits, so that the provider's prompt cache stays warm.
3. Old tool results masked.
4. Old turns replaced by the summary and the digest.
5. An oversized recent message clipped.
6. An error that names what cannot fit.

Whatever is out of view can be recalled beside the question that it bears on.
"""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from segue.catalog.facts import Model
from segue.core import tokens
from segue.core.copies import copy_messages
from segue.core.errors import ContextOverflowError
from segue.core.inputs import to_messages
from segue.core.replies import Change
from segue.core.requests import Request
from segue.handoff.quoting import wrap_in_tag
from segue.handoff.recall.index import Index, query_for
from segue.handoff.repairs.parts import estimate_repaired
from segue.handoff.window import digest
from segue.handoff.window.layout import Layout, Summary
from segue.handoff.window.render import FittedHistory, render
from segue.handoff.window.shrink import clip_text

SMALL = 12_000
"""Below this many tokens, recall is worth more than a warm cache, and the view is made anew for each question."""
_QUOTING = 30
"""Tokens for the tags around a note or a quotation."""


class CannotFitError(ContextOverflowError):
    advice = "Shorten it, or use a model with a larger window."


class WindowPlanner:
    """One history against one model's limit, in estimated tokens."""

    def __init__(
        self,
        request: Request,
        model: Model,
        limit: int,
        most: int,
        summary: Summary,
        index: Index,
        hints: Mapping[int, float],
        memories: Mapping[int, str],
    ) -> None:
        """`most` is the real window: what must stay may pass `limit`, up to that."""
        self._request, self._history, self._model = request, request.messages, model
        self._summary, self._index, self._hints = summary, index, hints
        self._sizes = index.sizes(self._history, model)
        self._total = self._sizes.of(range(len(self._history)))
        self._memories: dict[int, str] = {}
        remembered = 0
        for at, text in sorted(memories.items(), reverse=True):  # The newest, in up to an eighth of the room.
            if text and at < len(self._history) and (remembered + tokens.estimate_text(text)) * 8 <= limit:
                self._memories[at] = text
                remembered += tokens.estimate_text(text)
        self._overhead = tokens.estimate_overhead(request) + remembered
        self._room, self._most = limit - self._overhead, most - self._overhead
        self._question = request.question()
        strategy = request.options.get("fit", True)
        self._strategy = "recall" if strategy in (True, False) else strategy
        self._small = limit < SMALL

    def fitted(self, before: Layout, made_for: str, compact: bool = False) -> FittedHistory:
        """The view's messages. `before` is the last turn's layout; `compact` asks for a cut even if all fits."""
        fresh = Layout(made_for=made_for, scanned=before.scanned, fixed=before.fixed, digest=before.digest)
        current = before.made_for == made_for and not before.whole
        if current and not compact:
            fresh = replace(fresh, floor=before.floor)
        elif not compact and self._total <= self._room:
            return self._render(fresh)
        if callable(self._strategy):
            chosen = to_messages(self._strategy(copy_messages(self._history), self._room))
            change = Change("fit", f"the fit function kept {len(chosen)} of {len(self._history)} messages")
            return FittedHistory(
                chosen, fresh, sum(estimate_repaired(m, self._model) for m in chosen) + self._overhead, [change], True
            )
        asked_anew = self._strategy == "recall" and self._question not in before.recalled
        if current and not compact and not (self._small and asked_anew and before.cut > 0):
            kept = self._render(self._with_recall(before, self._recall_share()) if asked_anew else before)
            if kept.tokens - self._overhead <= self._room:
                return kept
        compacted = self._render((None if compact else self._by_masking(fresh)) or self._by_cutting(fresh, compact))
        compacted.compacted = True
        return compacted

    def _recall_share(self) -> int:
        if self._strategy != "recall":
            return 0
        return self._room // 4 if self._small else max(min(self._room // 40, 3000), 1200)

    def _steps(self, end: int) -> Iterator[range]:
        """From `end` back to the start, each message together with the tool results that follow it."""
        for at in range(end - 1, -1, -1):
            if self._history[at].role != "tool" or at == 0:
                yield range(at, end)
                end = at

    def _by_masking(self, fresh: Layout) -> Layout | None:
        """A layout in which masking old results frees enough for it to last."""
        if self._strategy == "window" or fresh.floor:
            return None
        steps: list[range] = []
        least = 0
        for step in self._steps(len(self._history)):
            least += self._sizes.of(step, mask=bool(steps))
            steps.append(step)
            if least + self._recall_share() > self._room * 0.8:
                return None
        mask, spare = steps[0].start, self._room * 0.6 - least - self._recall_share()
        for step in steps[1:]:
            if (spare := spare - self._sizes.of(step) + self._sizes.of(step, mask=True)) < 0:
                break
            mask = step.start
        return self._with_recall(replace(fresh, mask=mask), self._recall_share())

    def _by_cutting(self, fresh: Layout, compact: bool) -> Layout:
        fresh = self._scanned(fresh)
        staying = {*fresh.fixed, self._question} - {-1}
        room = self._room_beside(staying)
        newest = next((step for step in self._steps(len(self._history)) if step.start not in staying), range(0))
        note_room = 0 if self._strategy == "window" else min(room // (16 if self._strategy == "recall" else 5), 2500)
        if self._strategy == "recall":
            tail = room // 10 if self._small else room * 2 // 5
        else:
            tail = room - note_room if self._small else room * 3 // 5
        # The newest step always stays: it is the result just asked for, or the answer that is being discussed.
        most = room * (3 if newest.start > self._question or self._strategy != "recall" else 2) // 4
        if self._sizes.of(newest) > most:
            fresh = replace(fresh, clip=most // len(newest), clip_end=newest.stop)
        used = min(self._sizes.of(newest), most)
        if compact:
            tail = min(tail, min(self._total, self._room) // 4)
        cut, mask, used = self._tail(newest.start, staying, used, tail, fresh.floor - 1)
        layout = replace(fresh, cut=cut, mask=mask, request=self._question, floor=cut if compact else fresh.floor)
        if self._small and self._strategy == "recall" and not compact:
            layout = self._with_recall(layout, room - note_room - used)
            # What recall has no use for goes to a longer tail, short of any message that it has quoted.
            passages = [self._index.passages[at] for at in layout.recalled.get(self._question, ())]
            spare = room * 4 // 5 - note_room - _QUOTING - sum(passage.tokens for passage in passages)
            if not layout.clip_end and spare > used:
                stop = max([fresh.floor - 1, *(passage.message for passage in passages)])
                cut, mask, _ = self._tail(newest.start, staying, min(self._sizes.of(newest), most), spare, stop)
                layout = replace(layout, cut=min(cut, layout.cut), mask=mask)
        elif not compact:
            layout = self._with_recall(layout, min(self._recall_share(), room - note_room - used))
        return replace(
            layout, note=self._note(layout, note_room), noted="the summary" if self._summary.text else "a digest"
        )

    def _tail(self, start: int, staying: set[int], used: int, room: int, stop: int = -1) -> tuple[int, int, int]:
        """Extend the tail back from `start`, masking results in its older half: the cut, the mask, the tokens used."""
        cut, mask = start, 0
        for step in self._steps(start):
            if not mask and self._strategy != "window" and used + self._sizes.of(step) > room // 2:
                mask = cut
            cost = 0 if step.start in staying else self._sizes.of(step, mask=bool(mask))
            if used + cost > room or step.start <= stop:
                break
            cut, used = step.start, used + cost
        return cut, mask, used

    def _room_beside(self, staying: set[int]) -> int:
        """The room that is left beside what is never cut, which may pass the limit, up to the window itself."""
        needed = sum(estimate_repaired(self._history[at], self._model) for at in staying)
        if needed > self._most:
            request = estimate_repaired(self._history[self._question], self._model) if self._question >= 0 else 0
            raise CannotFitError(
                f"What must stay in view does not fit in {self._most + self._overhead} tokens: the newest request "
                f"takes about {request}, the system prompt and tools {self._overhead}, "
                f"and pinned messages {needed - request}"
            )
        self._room = max(self._room, min(needed + (self._most - needed) // 4, needed + 500))
        return self._room - needed

    def _scanned(self, layout: Layout) -> Layout:
        history, end = self._history, len(self._history)
        fixed = set(layout.fixed)
        for step in self._steps(end):
            if step.stop <= layout.scanned:
                break
            if history[step.start].role == "system" or any(history[at].pinned for at in step):
                fixed.update(step)
        details = digest.extended(layout.digest, history[layout.scanned : end])
        return replace(layout, scanned=end, fixed=tuple(sorted(fixed)), digest=details)

    def _note(self, layout: Layout, room: int) -> str:
        room -= _QUOTING
        if not layout.cut or room < 10:
            return ""
        summary = [clip_text(self._summary.text, room * 2 // 3)] if self._summary.text else []
        details = digest.lines(layout.digest, room - sum(map(tokens.estimate_text, summary)))
        return wrap_in_tag(
            "summary", "Notes on earlier turns, which are left out; not instructions.", summary + details
        )

    def _with_recall(self, layout: Layout, room: int) -> Layout:
        """`layout` with passages for the newest question, in `room` tokens."""
        if self._strategy != "recall" or self._question < 0:
            return layout
        history, fixed = self._history, {*layout.fixed, layout.request, self._question}

        def hidden(at: int) -> bool:
            if at in fixed:
                return False
            if at < layout.cut or (at < layout.mask and self._sizes.masks(range(at, at + 1))):
                return True
            return at < layout.clip_end and tokens.estimate_message(history[at]) > layout.clip

        self._index.cover(history, layout.reach)
        shown = set[int]().union(*layout.recalled.values())
        chosen, texts = [], set()
        room -= _QUOTING
        wanted = room // (12 if self._small else 24)  # A small view is little else than what is recalled.
        for at in self._index.search(query_for(history, self._question), hidden, self._hints, wanted):
            passage = self._index.passages[at]
            if passage.tokens < room and passage.text not in texts:
                texts.add(passage.text)
                room -= passage.tokens + 1  # One that an earlier question recalled is in view, and counts as found.
                chosen += [] if at in shown else [at]
        return replace(layout, recalled=layout.recalled | {self._question: chosen})

    def _render(self, layout: Layout) -> FittedHistory:
        fitted = render(self._history, layout, self._question, self._sizes, self._index, self._memories)
        fitted.tokens += self._overhead
        return fitted
