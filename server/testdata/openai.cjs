// Uses a server through the official OpenAI client: node openai.cjs BASE_URL TOKEN PNG_BASE64
const assert = require("node:assert/strict");
const OpenAI = require("openai");

const [baseURL, apiKey, png] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey });
const ask = (content, more) => ({ model: "belay", messages: [{ role: "user", content }], ...more });
const create = (content, more) => client.chat.completions.create(ask(content, more));

async function chunks(content, more) {
  const all = [];
  for await (const chunk of await create(content, { stream: true, ...more })) all.push(chunk);
  return all;
}
const text = (all) => all.map((chunk) => chunk.choices[0]?.delta.content ?? "").join("");

async function main() {
  const models = [];
  for await (const model of client.models.list()) models.push(model.id);
  assert.deepEqual(models, ["belay"]);
  assert.equal((await client.models.retrieve("belay")).object, "model");

  const plain = await create("call save");
  assert.equal(plain.choices[0].message.content, "Result: saved");
  assert.equal(plain.choices[0].finish_reason, "stop");
  assert.equal(plain.usage.total_tokens, 26);
  assert.equal(plain.usage.prompt_tokens_details.cached_tokens, 8);

  const streamed = await chunks("call save", { stream_options: { include_usage: true } });
  assert.equal(text(streamed), "Calling.\n\nResult: saved");
  assert.equal(streamed[0].choices[0].delta.role, "assistant");
  assert.equal(streamed.at(-2).choices[0].finish_reason, "stop");
  assert.deepEqual([streamed.at(-1).choices, streamed.at(-1).usage], [[], plain.usage]);
  assert.ok((await chunks("say hi")).every((chunk) => chunk.choices.length === 1 && !chunk.usage));

  // This helper checks the chunks as it joins them.
  const joined = await client.chat.completions.stream(ask("say hé 👋 there")).finalChatCompletion();
  assert.equal(joined.choices[0].message.content, "hé 👋 there");

  const image = { type: "image_url", image_url: { url: `data:image/png;base64,${png}`, detail: "low" } };
  assert.equal((await create([{ type: "text", text: "say seen" }, image])).choices[0].message.content, "seen");

  const schema = { type: "object", properties: { n: { type: "integer" } }, required: ["n"] };
  const typed = { response_format: { type: "json_schema", json_schema: { name: "count", schema } } };
  assert.deepEqual((await client.chat.completions.parse(ask('say {"n": 1}', typed))).choices[0].message.parsed, { n: 1 });
  assert.deepEqual(JSON.parse(text(await chunks('say {"n": 2}', typed))), { n: 2 });

  await assert.rejects(new OpenAI({ baseURL, apiKey: "wrong" }).models.list(), OpenAI.AuthenticationError);
  await assert.rejects(create("say hi", { n: 2 }), OpenAI.BadRequestError);
  for (const send of [create, chunks]) {
    await assert.rejects(send("fail provider_quota_exhausted"), { code: "provider_quota_exhausted", type: "server_error" });
    await assert.rejects(send("call deploy"), { code: "waiting", message: /session chatcmpl-/ });
  }
  console.log("passed");
}

main();
