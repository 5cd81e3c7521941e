"""Which parts of a history a view shows. A session stores this, so that the view's prefix stays the same."""

from msgspec import Struct

from segue.handoff.window.digest import Digest


class Summary(Struct, frozen=True):
    """A model's summary of the first `upto` messages."""

    text: str = ""
    upto: int = 0


class TokenCalibration(Struct, frozen=True):
    """A real token count for a view whose estimate we know."""

    model: str = ""
    estimate: int = 0
    counted: int = 0

    def real(self, estimate: int) -> int:
        """An estimate, corrected. What is new since the count is taken as estimated."""
        if estimate < self.estimate:
            return estimate * self.counted // self.estimate
        return self.counted + estimate - self.estimate

    def estimated(self, real: int) -> int:
        """The inverse of `real`."""
        return TokenCalibration(self.model, self.counted, self.estimate).real(real)


class Layout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Positions count messages from the start of the history."""

    made_for: str = ""
    """The model, limit and strategy. For any other, the layout is made anew."""
    cut: int = 0
    """Messages before this are replaced by `note`, except those in `fixed` and `request`."""
    floor: int = 0
    """The cut that `compact` made. It holds even where more would fit."""
    request: int = -1
    """The user message that began the tool loop in which the cut fell."""
    mask: int = 0
    """Tool results before this are masked."""
    clip: int = 0
    clip_end: int = 0
    """Messages before this are clipped to `clip` tokens."""
    note: str = ""
    noted: str = ""
    """What the note is made of, in words."""
    recalled: dict[int, list[int]] = {}
    """The passages that are attached to a user message."""
    scanned: int = 0
    """How far `fixed` and `digest` reach. They hold for any model."""
    fixed: tuple[int, ...] = ()
    """System and pinned messages, with the calls or results that belong to them."""
    digest: Digest = {}

    @property
    def whole(self) -> bool:
        return not self.reach

    @property
    def reach(self) -> int:
        """The messages from here on are shown as they are."""
        return max(self.cut, self.mask, self.clip_end)


class WindowState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that fitting carries from one turn to the next."""

    layout: Layout = Layout()
    anchor: TokenCalibration = TokenCalibration()
    memories: dict[int, str] = {}
    """What is remembered about the user, beside the message that it was found for."""
    caps: dict[str, int] = {}
    """Estimated sizes below which a model was found to accept a view, where it refused one without saying its limit."""
