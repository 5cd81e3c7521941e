"""The referee's eight endpoints, each with a current model."""

MODELS = [
    "openai-chat/gpt-6.2-sol",
    "openai/gpt-6.2-sol",
    "anthropic/claude-sonnet-5-6",
    "gemini/gemini-3.8-flash",
    "deepseek/deepseek-v4-pro",
    "moonshot/kimi-k2.6",
    "dashscope/qwen3.8-max",
    "mistral/mistral-medium-latest",
]
PAIRS = [(a, b) for a in MODELS for b in MODELS]
PNG = bytes.fromhex(
    "89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489"
    "0000000d4944415478da63f8cfc0f01f00050001ff89993d1d0000000049454e44ae426082"
)


def config(referee, **settings):
    """Only addresses and keys are set: all else is the default."""
    paths = {name: f"{name}/v1" for name in ("openai", "deepseek", "moonshot", "dashscope", "mistral")}
    paths |= {"anthropic": "anthropic", "gemini": "gemini"}
    providers = {name: {"base_url": f"{referee.url}/{path}", "api_key": f"key-{name}"} for name, path in paths.items()}
    return {"providers": providers | {"openai-chat": {"like": "openai", "api": "openai-chat"}}, **settings}


def endpoint(model):
    """The referee's name for a model's endpoint."""
    provider = model.partition("/")[0]
    return {"openai": "openai-responses", "openai-chat": "openai"}.get(provider, provider)


def refusals(referee):
    return [violation for entry in referee.log for violation in entry["violations"]]
