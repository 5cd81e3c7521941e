"""The table in docs/providers.md agrees with the catalogue and with the tests."""

from scripts import write_providers
from tests.conftest import recordings
from tests.endpoints import MODELS


def test_the_page_is_current():
    assert write_providers.PAGE.read_text("utf-8") == write_providers.render_page(), "Run scripts/write_providers.py"


def test_a_provider_is_said_to_be_verified_by_recordings_only_if_it_has_some():
    files = ("openai-chat", "openai-responses", "anthropic-messages", "gemini", "bedrock-converse")
    recorded = {record["provider"].replace("google", "gemini") for file in files for record in recordings(file)}
    assert set(write_providers.VERIFIED["recordings"].split()) <= recorded


def test_a_provider_is_said_to_be_verified_by_the_referee_only_if_it_has_an_endpoint_there():
    assert set(write_providers.VERIFIED["referee"].split()) <= {model.partition("/")[0] for model in MODELS}
