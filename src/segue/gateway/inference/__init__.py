"""The endpoints that call a model: chat, token counts, embeddings and images.

They use ASGI directly, without Starlette's requests and responses, because every microsecond here is paid on each call.
"""
