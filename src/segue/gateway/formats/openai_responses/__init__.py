"""OpenAI Responses, as the gateway serves it."""
