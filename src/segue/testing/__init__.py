"""A scripted model, with faults on demand, for testing your own agents offline."""

from segue.testing.scripted import Call, Fault, Say, ScriptedModel

__all__ = ["Call", "Fault", "Say", "ScriptedModel"]
