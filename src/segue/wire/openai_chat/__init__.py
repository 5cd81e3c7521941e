"""The format of OpenAI's Chat Completions API, and of the providers that imitate it."""

from segue.wire.embeddings import OPENAI_EMBEDDINGS
from segue.wire.format import Format
from segue.wire.images import OPENAI_IMAGES
from segue.wire.openai_chat.decode import ChatDecoder
from segue.wire.openai_chat.encode import encode

FORMAT = Format(
    name="openai-chat",
    url=lambda base_url, model_id, stream: f"{base_url}/chat/completions",
    encode=encode,
    decoder=ChatDecoder,
    tool_calls_may_be_text=True,
    models_url=lambda base_url: f"{base_url}/models",
    embeddings=OPENAI_EMBEDDINGS,
    images=OPENAI_IMAGES,
)
