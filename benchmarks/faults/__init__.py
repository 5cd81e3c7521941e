"""Calls through failing providers, beside LiteLLM's Router on the same faults."""

MODELS = ("openai/gpt-4.1", "anthropic/claude-sonnet-5-6", "gemini/gemini-3.8-flash")
"""The pool: three providers of different formats."""


def list_answer_chunks(call_number: int) -> list[str]:
    """List the chunks of the right answer to a call. Each call has its own, so a mixed-up reply is noticed."""
    return [f"Reply {call_number}:", *(f" word{number}" for number in range(9))]
