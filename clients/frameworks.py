"""Runs Python's frameworks for agents against packmul serve, through the Responses API. See scripts/test-clients.sh.

Each is given only the base URL, a key and an alias. The tiny model has random weights, so a call must be asked for.
"""

import asyncio
import os
from typing import Any, Literal

import agents
import openai
import pydantic
import pydantic_ai

assert "127.0.0.1" in os.environ["OPENAI_BASE_URL"]
agents.set_tracing_disabled(True)
MODEL, TOKENS = "chat", 200


class Switch(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")
    state: Literal["on", "off"]


switched: list[str] = []


def switch(state: Literal["on", "off"]) -> str:
    """Switches the light."""
    switched.append(state)
    return "done"


async def with_openai() -> None:
    client = openai.OpenAI(_strict_response_validation=True, max_retries=0)
    request: dict[str, Any] = {"model": MODEL, "input": "Hello", "max_output_tokens": TOKENS, "temperature": 0}
    whole = client.responses.create(**request)
    events = list(client.responses.create(**request, stream=True))
    assert "".join(e.delta for e in events if e.type == "response.output_text.delta") == whole.output_text != ""
    with client.responses.stream(**request, text_format=Switch) as stream:
        assert isinstance(stream.get_final_response().output_parsed, Switch)
    tools = [{"type": "function", "name": "switch", "parameters": Switch.model_json_schema(), "strict": True}]
    call = client.responses.create(**request, tools=tools, tool_choice="required", parallel_tool_calls=False).output[0]
    result = {"type": "function_call_output", "call_id": call.call_id, "output": switch(Switch.model_validate_json(call.arguments).state)}
    turns = [{"role": "user", "content": "Hello"}, *whole.output, call, result]
    assert client.responses.create(**request | {"input": turns}).output_text


async def with_pydantic_ai() -> None:
    settings: Any = {"max_tokens": TOKENS, "temperature": 0}
    agent = pydantic_ai.Agent(f"openai:{MODEL}", instructions="Be brief.", model_settings=settings)
    first = await agent.run("Hello")
    async with agent.run_stream("Hello") as stream:
        assert await stream.get_output() == first.output != ""
    assert (await agent.run("More", message_history=first.all_messages())).output
    one_call: Any = {"parallel_tool_calls": False}
    assert isinstance((await agent.run("Hello", output_type=Switch, model_settings=one_call)).output, Switch)
    assert isinstance((await agent.run("Hello", output_type=pydantic_ai.NativeOutput(Switch))).output, Switch)

    def call_first(context: pydantic_ai.RunContext) -> Any:  # noqa: ANN401
        return settings | one_call | {"tool_choice": "auto" if switched else "required"}

    assert (await pydantic_ai.Agent(f"openai:{MODEL}", tools=[switch], model_settings=call_first).run("Hello")).output


async def with_openai_agents() -> None:
    def agent(**options: Any) -> agents.Agent:  # noqa: ANN401
        choice = "required" if "tools" in options else None
        settings = agents.ModelSettings(max_tokens=TOKENS, temperature=0, tool_choice=choice, parallel_tool_calls=False)
        return agents.Agent(name="a", instructions="Be brief.", model=MODEL, model_settings=settings, **options)

    assert (await agents.Runner.run(agent(), "Hello")).final_output
    stream = agents.Runner.run_streamed(agent(output_type=Switch), "Hello")
    assert [event async for event in stream.stream_events()] and isinstance(stream.final_output, Switch)
    assert (await agents.Runner.run(agent(tools=[agents.function_tool(switch)]), "Hello")).final_output


async def main() -> None:
    for name, check in {"OpenAI's client": with_openai, "pydantic-ai": with_pydantic_ai, "openai-agents": with_openai_agents}.items():
        switched.clear()
        await check()
        assert len(switched) == 1
        print(f"ok\t{name}, through the Responses API")


asyncio.run(main())
