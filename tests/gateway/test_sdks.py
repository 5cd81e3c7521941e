"""The official SDKs, each in a reasoning tool loop through the gateway, against the strict referee."""

import functools
import itertools
import json

import anthropic
import openai
import pydantic
import pytest
from google import genai
from google.genai import types

from tests.endpoints import MODELS, config, refusals
from tests.gateway.conftest import HELLO
from tests.upstream import says

ASK = "[call] Look up FACT-question."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTION = {"name": "lookup", "description": "Look a city up."}


@functools.lru_cache(maxsize=1)
def sdks(url):
    return (
        openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0),
        anthropic.Anthropic(base_url=url, api_key="none", max_retries=0),
        genai.Client(api_key="none", http_options={"base_url": url}),
    )


def results():
    return iter(["FACT-first [again]", "FACT-second"])


def with_chat(url, models, stream):
    sdk, answers = sdks(url)[0], results()
    messages, tools = (
        [{"role": "user", "content": ASK}],
        [{"type": "function", "function": FUNCTION | {"parameters": SCHEMA}}],
    )
    for model in models:
        asked = {"model": model, "messages": messages, "tools": tools, "reasoning_effort": "high"}
        if stream:
            with sdk.chat.completions.stream(**asked) as events:
                message = events.get_final_completion().choices[0].message
        else:
            message = sdk.chat.completions.create(**asked).choices[0].message
        if not message.tool_calls:
            return message.content
        messages += [
            message,
            *({"role": "tool", "tool_call_id": c.id, "content": next(answers)} for c in message.tool_calls),
        ]
    return None


def with_responses(url, models, stream):
    sdk, answers = sdks(url)[0], results()
    items, tools = [{"role": "user", "content": ASK}], [FUNCTION | {"type": "function", "parameters": SCHEMA}]
    for model in models:
        asked = {"model": model, "input": items, "tools": tools, "reasoning": {"effort": "high"}, "store": False}
        if stream:
            with sdk.responses.stream(**asked) as events:
                response = events.get_final_response()
        else:
            response = sdk.responses.create(**asked)
        if not (calls := [item for item in response.output if item.type == "function_call"]):
            return response.output_text
        items += response.output
        items += [{"type": "function_call_output", "call_id": c.call_id, "output": next(answers)} for c in calls]
    return None


def with_messages(url, models, stream):
    sdk, answers = sdks(url)[1], results()
    messages, tools = [{"role": "user", "content": ASK}], [FUNCTION | {"input_schema": SCHEMA}]
    for model in models:
        asked = {
            "model": model,
            "messages": messages,
            "tools": tools,
            "max_tokens": 8000,
            "thinking": {"type": "adaptive"},
        }
        if stream:
            with sdk.messages.stream(**asked) as events:
                message = events.get_final_message()
        else:
            message = sdk.messages.create(**asked)
        if not (calls := [block for block in message.content if block.type == "tool_use"]):
            return message.content[-1].text
        given = [{"type": "tool_result", "tool_use_id": c.id, "content": next(answers)} for c in calls]
        messages += [{"role": "assistant", "content": message.content}, {"role": "user", "content": given}]
    return None


def with_gemini(url, models, stream):
    sdk, answers = sdks(url)[2], results()
    contents = [types.UserContent(ASK)]
    settings = {
        "tools": [{"function_declarations": [FUNCTION | {"parameters": SCHEMA}]}],
        "thinking_config": {"include_thoughts": True, "thinking_level": "high"},
    }
    for model in models:
        asked = {"model": model, "contents": contents, "config": settings}
        chunks = list(sdk.models.generate_content_stream(**asked)) if stream else [sdk.models.generate_content(**asked)]
        if not (calls := [call for chunk in chunks for call in chunk.function_calls or ()]):
            return "".join(chunk.text or "" for chunk in chunks)
        given = [types.Part.from_function_response(name=c.name, response={"result": next(answers)}) for c in calls]
        contents += [*(chunk.candidates[0].content for chunk in chunks), types.UserContent(given)]
    return None


SDKS = [with_chat, with_responses, with_messages, with_gemini]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", SDKS)
def test_each_sdk_completes_a_reasoning_tool_loop_on_each_endpoint(sdk, stream, referee, serve):
    """Translation between formats does not lose the signed reasoning that the next step needs."""
    gateway = serve(config(referee))
    for model in MODELS:
        referee.log.clear()
        answer = sdk(gateway.url, [model] * 3, stream)
        assert (refusals(referee), len(referee.log)) == ([], 3), model
        assert all(fact in answer for fact in ("FACT-question", "FACT-first", "FACT-second")), model
        assert len(referee.log[2]["thoughts"]) == (0 if model.startswith("openai-chat") else 2), model
        assert "segue1" not in json.dumps(referee.log[2]["body"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("sdk", SDKS)
def test_the_backend_changes_at_every_request(sdk, stream, referee, serve):
    gateway = serve(config(referee))
    for first, second in itertools.permutations(MODELS, 2):
        referee.log.clear()
        answer = sdk(gateway.url, [first, second, first], stream)
        assert (refusals(referee), len(referee.log)) == ([], 3), (first, second)
        assert all(fact in answer for fact in ("FACT-question", "FACT-first", "FACT-second")), (first, second)


class City(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize("said", ['{"name": "Oslo"}', 'Here:\n```json\n{"name": "Oslo"}\n```'])
def test_each_sdk_parses_an_answer_whose_schema_was_only_asked_for(said, gateway, upstream):
    upstream.will(says(said))
    gpt, claude, google = clients(gateway.url)
    asked, settings = {"model": "chat/m", "messages": HELLO}, {"response_mime_type": "application/json"}
    with gpt.responses.stream(model="chat/m", input="Hi", text_format=City) as events:
        streamed = events.get_final_response().output_parsed
    assert [
        streamed,
        claude.messages.parse(**asked, max_tokens=99, output_format=City).parsed_output,
        google.models.generate_content(
            model="chat/m", contents="Hi", config=settings | {"response_schema": City}
        ).parsed,
    ] == [City(name="Oslo")] * 3


def clients(url):
    return (
        openai.OpenAI(base_url=f"{url}/v1", api_key="none"),
        anthropic.Anthropic(base_url=url, api_key="none"),
        genai.Client(api_key="none", http_options={"base_url": url}),
    )


def test_each_sdk_lists_models_and_looks_one_up(serve, upstream):
    gpt, claude, google = clients(serve(upstream.config(routes={"r": "chat/m"})).url)
    assert [next(iter(sdk.models.list())).id for sdk in (gpt, claude)] == ["r", "r"]
    assert [sdk.models.retrieve("chat/m").id for sdk in (gpt, claude)] == ["chat/m", "chat/m"]
    assert google.models.get(model="r") == google.models.list()[0]
    assert "generateContent" in google.models.get(model="r").supported_actions
    with pytest.raises(openai.NotFoundError, match="serves no model"):
        gpt.models.retrieve("other")
