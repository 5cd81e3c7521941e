"""The targets that may answer one call, in order."""

from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from segue.core.options import Options
from segue.core.records import Change
from segue.core.requests import BaseRequest
from segue.routing.targets import Target

AnyRequest = TypeVar("AnyRequest", bound=BaseRequest[Any])

_PATH_SEPARATOR = ">"


class Plan(Struct):
    """What the router has decided for one call."""

    route: str
    """The path of names: the one that was asked for, then each that a rule or a split led to, as in `auto>smart`."""
    targets: dict[Target, Options] = {}
    """The targets, the best first, each with its route's default options."""
    fallbacks: set[Target] = set()
    """Those of the targets that only stand in for the others."""
    hedge: float | None = None
    """Seconds without output after which a second attempt races the first."""
    affinity: float = 0
    """Seconds for which a conversation stays with the target that last answered it."""
    changes: list[Change] = []
    """The decisions that the reply should tell of."""

    @property
    def first(self) -> Target:
        """The target that is tried first, if it is healthy."""
        return next(iter(self.targets))

    def apply_defaults(self, request: AnyRequest, target: Target) -> AnyRequest:
        """Give a request the default options of the route through which it reaches a target."""
        defaults = self.targets[target]
        return replace(request, options=defaults | request.options) if defaults else request

    def changes_for(self, target: Target) -> tuple[Change, ...]:
        """List what a reply from a target should tell of its routing."""
        if target in self.fallbacks:
            return (*self.changes, Change("fallback", f"{target.name} stood in as a fallback of {self.route}"))
        return tuple(self.changes)

    def move_to(self, other: "Plan", reason: Change) -> None:
        """Go on with the route and the targets of another plan."""
        self.route = other.route
        self.targets = other.targets
        self.fallbacks = other.fallbacks
        self.changes.append(reason)


def extend_path(path: str, name: str) -> str:
    """Add a route's name to a path such as `Plan.route`. A path is text because records and origins store it."""
    return f"{path}{_PATH_SEPARATOR}{name}"


def get_last_name(path: str) -> str:
    """Get the name of the route at which a path ends."""
    return path.rpartition(_PATH_SEPARATOR)[2]


def find_name_after(path: str, start: str) -> str:
    """Find the name that follows `start` in a path. If the path has another start, that is its first name."""
    return path.removeprefix(start + _PATH_SEPARATOR).partition(_PATH_SEPARATOR)[0]
