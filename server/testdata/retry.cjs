// Makes equal requests at once through the official OpenAI client, whose only setting is a short
// timeout, and prints their answers: node retry.cjs BASE_URL TOKEN PROMPT COUNT [stream]
const OpenAI = require("openai");

const [baseURL, apiKey, content, count, stream] = process.argv.slice(2);
const client = new OpenAI({ baseURL, apiKey, timeout: 1500 });
const request = { model: "belay", messages: [{ role: "user", content }] };

async function ask() {
  const { completions } = client.chat;
  const answer = await (stream ? completions.stream(request).finalChatCompletion() : completions.create(request));
  console.log(answer.choices[0].message.content);
}

for (let i = 0; i < Number(count); i++) ask();
