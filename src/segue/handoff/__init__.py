"""History and a target model in; a view that the model accepts, and the changes that it took, out. No I/O."""

from segue.handoff.repairs.parts import DISOWNED, estimate_repaired
from segue.handoff.repairs.thinking import digest_message, digest_view
from segue.handoff.repairs.tool_calls import CUT_OFF
from segue.handoff.view import build_view

__all__ = ["CUT_OFF", "DISOWNED", "build_view", "digest_message", "digest_view", "estimate_repaired"]
