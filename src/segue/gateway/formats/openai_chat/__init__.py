"""OpenAI Chat Completions, as the gateway serves it."""
