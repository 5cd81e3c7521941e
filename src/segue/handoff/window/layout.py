"""What a session stores about fitting. The `name` of a field is the one in the store, and must not change."""

from msgspec import Struct, field

from segue.handoff.window.digest import Digest


class Summary(Struct, frozen=True):
    """A model's summary of the start of a history."""

    text: str = ""
    message_count: int = field(default=0, name="upto")
    """How many messages it covers."""


class TokenCalibration(Struct, frozen=True):
    """The estimated and the real size of one view, by which other estimates for the same model are corrected."""

    model: str = ""
    estimated_tokens: int = field(default=0, name="estimate")
    real_tokens: int = field(default=0, name="counted")

    def to_real(self, estimate: int) -> int:
        """Convert estimated tokens to real ones."""
        return _convert(estimate, self.estimated_tokens, self.real_tokens)

    def to_estimate(self, real: int) -> int:
        """Convert real tokens to estimated ones."""
        return _convert(real, self.real_tokens, self.estimated_tokens)


def _convert(size: int, known_size: int, known_result: int) -> int:
    """Scale a size in the known proportion. What lies beyond the known size is added without scaling."""
    if size < known_size:
        return size * known_result // known_size
    return known_result + size - known_size


class Layout(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Which parts of a history a view shows. It is kept from turn to turn, so that the view's start stays the same.

    Messages are named by their position, which counts from the start of the history.
    """

    made_for: str = ""
    """The model, the limit and the strategy. For any other, the layout is made anew."""
    cut: int = 0
    """Messages before this are replaced by `note`, except `always_shown` and `kept_question`."""
    min_cut: int = field(default=0, name="floor")
    """The cut that `Session.compact` made. It holds even where more would fit."""
    kept_question: int = field(default=-1, name="request")
    """The newest user message at the time of the cut. It lies before the cut if that fell inside its tool loop."""
    mask_end: int = field(default=0, name="mask")
    """Tool results before this are masked."""
    clip_tokens: int = field(default=0, name="clip")
    clip_end: int = 0
    """Messages before this are clipped to `clip_tokens`."""
    note: str = ""
    """The text that stands for the messages that are cut."""
    note_source: str = field(default="", name="noted")
    """What the note is made of, in the words that the report of changes uses."""
    recalled: dict[int, list[int]] = {}
    """For a user message, the numbers of the passages that are quoted in front of it."""
    scan_end: int = field(default=0, name="scanned")
    """`always_shown` and `digest` cover the messages before this. All three hold for any model."""
    always_shown: tuple[int, ...] = field(default=(), name="fixed")
    """System messages and pinned messages, with the tool calls or results that belong to them."""
    digest: Digest = {}

    @property
    def is_whole(self) -> bool:
        """Whether every message is shown as it is."""
        return self.unchanged_from == 0

    @property
    def unchanged_from(self) -> int:
        """The position from which no message is cut, masked or clipped."""
        return max(self.cut, self.mask_end, self.clip_end)


class WindowState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """All that fitting carries from one turn to the next."""

    layout: Layout = Layout()
    calibration: TokenCalibration = field(default=TokenCalibration(), name="anchor")
    memories: dict[int, str] = {}
    """What is remembered about the user, by the position of the message that it was found for."""
    max_view_tokens: dict[str, int] = field(default_factory=dict, name="caps")
    """For a model that refused a view as too long, the estimated size that later views stay below."""
