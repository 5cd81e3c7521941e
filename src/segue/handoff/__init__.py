"""History and a target model in; a view that the model accepts, and the changes that it took, out. No I/O."""

from segue.handoff.view import build_view

__all__ = ["build_view"]
