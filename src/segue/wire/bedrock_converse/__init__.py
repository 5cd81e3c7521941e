"""The format of Amazon Bedrock's Converse API."""

from urllib.parse import quote

from segue.wire.bedrock_converse.decode import ConverseDecoder
from segue.wire.bedrock_converse.encode import encode, nest_model_fields
from segue.wire.bedrock_converse.frames import AwsEventFramer
from segue.wire.format import Format


def _build_chat_url(base_url: str, model_id: str, stream: bool) -> str:
    action = "converse-stream" if stream else "converse"
    quoted_id = quote(model_id, safe="")  # The id may be an ARN, which has slashes in it.
    return f"{base_url}/model/{quoted_id}/{action}"


FORMAT = Format(
    name="bedrock-converse",
    url=_build_chat_url,
    encode=encode,
    finish=nest_model_fields,
    decoder=ConverseDecoder,
    framer=AwsEventFramer,
    cloud="aws",
)
