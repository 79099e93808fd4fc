"""Runs OpenAI's own client against packmul serve, and checks each response against its types. See scripts/test-clients.sh."""

import os
from typing import Any, Literal

import openai
import pydantic

assert "127.0.0.1" in os.environ["OPENAI_BASE_URL"]
client = openai.OpenAI(_strict_response_validation=True, max_retries=0)
CHAT: dict[str, Any] = {"model": "qwen2-window", "messages": [{"role": "user", "content": "Hello"}]}


class Switch(pydantic.BaseModel):
    state: Literal["on", "off"]


def chat() -> None:
    request = CHAT | {"max_completion_tokens": 9, "temperature": 0.7, "seed": 0, "logprobs": True, "top_logprobs": 2}
    whole = client.chat.completions.create(**request)
    with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
        streamed = events.until_done().current_completion_snapshot
    assert streamed.choices[0].message.content == whole.choices[0].message.content
    assert streamed.usage and streamed.usage.total_tokens == whole.usage.total_tokens
    assert isinstance(client.chat.completions.parse(**CHAT, response_format=Switch).choices[0].message.parsed, Switch)


def tools() -> None:
    request = CHAT | {"tools": [openai.pydantic_function_tool(Switch)], "tool_choice": "required", "parallel_tool_calls": False}
    message = client.chat.completions.create(**request).choices[0].message
    with client.chat.completions.stream(**request) as events:
        calls = events.get_final_completion().choices[0].message.tool_calls
    assert calls and calls[0].id == message.tool_calls[0].id
    Switch.model_validate_json(calls[0].function.arguments)
    result = {"role": "tool", "tool_call_id": calls[0].id, "content": "done"}
    assert client.chat.completions.create(**CHAT | {"messages": [*CHAT["messages"], message, result], "max_tokens": 1}).choices


def completions() -> None:
    request: dict[str, Any] = {"model": "qwen2-window", "prompt": "Once", "logprobs": 1, "stop": ["\n\n"]}
    whole = client.completions.create(**request).choices[0]
    # The client's type wants a finish_reason in every event, which OpenAI's own server leaves null.
    events = openai.OpenAI().completions.create(**request, stream=True)
    assert "".join(event.choices[0].text for event in events) == whole.text and whole.logprobs.tokens


def encoders() -> None:
    floats = client.embeddings.create(model="mpnet", input=["once", "a time"], encoding_format="float")
    packed = openai.OpenAI().embeddings.create(model="mpnet", input=["once", "a time"])
    assert all(abs(a - b) < 1e-6 for a, b in zip(floats.data[1].embedding, packed.data[1].embedding, strict=True))
    ranking: Any = client.post("/rerank", cast_to=object, body={"model": "bert-reranker", "query": "a", "documents": ["a", "time"]})
    assert len(ranking["results"]) == 2


def refusals() -> None:
    assert [model.id for model in client.models.list()] == ["bert-reranker", "chat", "mpnet", "qwen2-window"]
    try:
        client.chat.completions.create(**CHAT, n=2)
    except openai.BadRequestError as refusal:
        assert refusal.param == "n"
    else:
        raise AssertionError("n=2 was not refused")


for check in [chat, tools, completions, encoders, refusals]:
    check()
print("ok\tOpenAI's Python client")
