"""The gateway: a `Client` behind the HTTP APIs of OpenAI, Anthropic and Gemini."""

from segue.gateway.app import Gateway

__all__ = ["Gateway"]
