"""The format of Ollama's own API.

Ollama also has an OpenAI-style API. Segue does not use it, because it cannot set the size of the window, and cuts a
long prompt without any warning.

This is the format to copy when you write your own. `encode.py` writes the request, `decode.py` reads the response, and
`FORMAT` below puts them together. `embeddings.py` and `describe` are optional.
"""

import re

from segue.core.json import Json
from segue.wire.embeddings import EmbeddingCodec, TextBatch
from segue.wire.format import DescribeRequest, Format
from segue.wire.ollama.decode import JsonLinesFramer, OllamaDecoder, read_model_facts
from segue.wire.ollama.embeddings import build_embedding_body, read_vectors
from segue.wire.ollama.encode import encode


def _build_url(base_url: str, endpoint: str) -> str:
    # People often give the URL of the OpenAI-style API, which ends in /v1.
    server_url = re.sub("/(v1|api)$", "", base_url)
    return f"{server_url}/api/{endpoint}"


def _build_describe_request(base_url: str, model_id: str) -> DescribeRequest:
    return DescribeRequest(_build_url(base_url, "show"), {"model": model_id}, read_facts=read_model_facts)


def _build_embedding_request(base_url: str, model_id: str, batch: TextBatch) -> tuple[str, Json]:
    return _build_url(base_url, "embed"), build_embedding_body(model_id, batch)


FORMAT = Format(
    name="ollama",
    url=lambda base_url, model_id, stream: _build_url(base_url, "chat"),
    encode=encode,
    decoder=OllamaDecoder,
    framer=JsonLinesFramer,
    tool_calls_may_be_text=True,
    models_url=lambda base_url: _build_url(base_url, "tags"),
    describe=_build_describe_request,
    embeddings=EmbeddingCodec(request=_build_embedding_request, read=read_vectors),
)
