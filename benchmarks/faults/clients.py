"""The two clients, with the same limits. Each imports its library late, because each runs in its own environment."""

from typing import Protocol

from benchmarks.faults import MODELS
from benchmarks.workloads import API_KEY

_ATTEMPTS = 6
"""Segue's default."""
_TIMEOUT_SECONDS = 2
"""How long a client waits in silence before it gives an attempt up."""


class PoolClient(Protocol):
    """A client of the pool of `MODELS`. It is made from a URL for each of them."""

    async def ask(self, prompt: str) -> str:
        """Return the text of a whole reply."""

    async def ask_streamed(self, prompt: str) -> str:
        """Return the text of a streamed reply."""

    async def close(self) -> None:
        """Close its connections."""


class SegueClient:
    """A route with three instances. When a stream restarts, the text so far is discarded."""

    def __init__(self, urls: list[str]) -> None:
        import segue

        providers = {}
        for model, url in zip(MODELS, urls, strict=True):
            providers[model.partition("/")[0]] = {"base_url": url, "api_key": API_KEY}
        providers["openai"]["api"] = "openai-chat"
        config = {
            "providers": providers,
            "routes": {"pool": {"instances": MODELS}},
            "timeouts": {"first_output": _TIMEOUT_SECONDS, "stall": _TIMEOUT_SECONDS},
        }
        self._client = segue.Client(config)

    async def ask(self, prompt: str) -> str:
        reply = await self._client.achat(prompt, model="pool")
        return reply.text

    async def ask_streamed(self, prompt: str) -> str:
        import segue

        text = ""
        async with self._client.astream(prompt, model="pool") as events:
            async for event in events:
                if isinstance(event, segue.Restart):
                    text = ""
                elif isinstance(event, segue.TextDelta):
                    text += event.text
        return text

    async def close(self) -> None:
        await self._client.aclose()


class LiteLLMClient:
    """A group of three deployments, with the same three as its fallback for broken streams.

    LiteLLM has no event for a restart. So when a stream raises, this client discards the text and calls again.
    """

    def __init__(self, urls: list[str]) -> None:
        import litellm

        litellm.suppress_debug_info = True
        deployments = [
            {"model_name": group, "litellm_params": {"model": model, "api_base": url, "api_key": API_KEY}}
            for group in ("pool", "spare")
            for model, url in zip(MODELS, urls, strict=True)
        ]
        self._router = litellm.Router(
            deployments,
            num_retries=_ATTEMPTS - 1,
            fallbacks=[{"pool": ["spare"]}],
            timeout=_TIMEOUT_SECONDS,
            stream_timeout=_TIMEOUT_SECONDS,
            disable_cooldowns=True,  # With its default cooldowns, it refuses calls while all deployments are cooling.
        )

    async def ask(self, prompt: str) -> str:
        reply = await self._router.acompletion("pool", [{"role": "user", "content": prompt}], stream=False)
        return reply.choices[0].message.content or ""

    async def ask_streamed(self, prompt: str, retries_left: int = _ATTEMPTS - 1) -> str:
        stream = await self._router.acompletion("pool", [{"role": "user", "content": prompt}], stream=True)
        try:
            return "".join([chunk.choices[0].delta.content or "" async for chunk in stream if chunk.choices])
        except Exception:
            if retries_left == 0:
                raise
            return await self.ask_streamed(prompt, retries_left - 1)

    async def close(self) -> None:
        import litellm

        await litellm.close_litellm_async_clients()
