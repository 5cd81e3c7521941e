"""Amazon Bedrock's Converse."""

from urllib.parse import quote

from segue.wire.bedrock_converse.decode import ConverseDecoder
from segue.wire.bedrock_converse.encode import encode, nest
from segue.wire.bedrock_converse.frames import Frames
from segue.wire.format import Format

FORMAT = Format(
    name="bedrock-converse",
    url=lambda base, model, stream: f"{base}/model/{quote(model, safe='')}/converse{'-stream' if stream else ''}",
    encode=encode,
    finish=nest,
    decoder=ConverseDecoder,
    framer=Frames,
    cloud="aws",
)
