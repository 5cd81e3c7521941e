"""Handoff: making any history acceptable to any model.

A request and a target model go in. A view that the model accepts comes out, with the list of changes that this took.
Nothing here does I/O.
"""

from segue.handoff.repairs.parts import DISOWNED, estimate_repaired
from segue.handoff.repairs.thinking import digest_message, digest_view
from segue.handoff.repairs.tool_calls import CUT_OFF
from segue.handoff.view import build_view

__all__ = ["CUT_OFF", "DISOWNED", "build_view", "digest_message", "digest_view", "estimate_repaired"]
