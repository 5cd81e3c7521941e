"""Handoff: making any history acceptable to any model.

A request and a target model go in. A view that the model accepts comes out, with the list of changes that this took.
Nothing here does I/O.
"""

from segue.handoff.repairs.parts import OTHER_ACCOUNT_PREFIX, estimate_repaired
from segue.handoff.repairs.thinking import hash_message, hash_view
from segue.handoff.repairs.tool_calls import CUT_OFF
from segue.handoff.view import build_view

__all__ = ["CUT_OFF", "OTHER_ACCOUNT_PREFIX", "build_view", "estimate_repaired", "hash_message", "hash_view"]
