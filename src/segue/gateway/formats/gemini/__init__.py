"""Gemini's generateContent, as the gateway serves it."""
