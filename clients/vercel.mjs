// Runs Vercel's AI SDK against packmul serve, with only the base URL, a key and an alias. See scripts/test-clients.sh.
import assert from "node:assert/strict";
import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

assert.match(process.env.OPENAI_BASE_URL, /127\.0\.0\.1/);
const request = { model: openai("chat"), maxOutputTokens: 200, temperature: 0, maxRetries: 0 };
const hello = { role: "user", content: "Hello" };
const state = z.object({ state: z.enum(["on", "off"]) });

const first = await generateText({ ...request, messages: [hello] });
assert.ok(first.text);
assert.equal(await streamText({ ...request, messages: [hello] }).text, first.text);
assert.ok((await generateText({ ...request, messages: [hello, ...first.response.messages, hello] })).text);
state.parse((await generateText({ ...request, messages: [hello], output: Output.object({ schema: state }) })).output);

for (const run of [generateText, streamText]) {
  let calls = 0;
  const result = await run({
    ...request,
    messages: [hello],
    tools: { switch: tool({ inputSchema: state, execute: () => ++calls }) },
    prepareStep: ({ stepNumber }) => ({ toolChoice: stepNumber === 0 ? "required" : "auto" }),
    providerOptions: { openai: { parallelToolCalls: false } },
    stopWhen: stepCountIs(2),
  });
  assert.ok(await result.text);
  assert.equal(calls, 1);
}
console.log("ok\tVercel's AI SDK");
