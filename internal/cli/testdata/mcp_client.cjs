// Drives "belay mcp serve" with an official TypeScript client, and prints what it saw.
// Usage: node mcp_client.cjs v1|v2 BELAY [FLAG...]
const [version, command, ...flags] = process.argv.slice(2);

const approve = async (request) => {
  console.log("asked:", request.params.message.split("\n")[0]);
  return { action: "accept", content: { approve: true } };
};

async function main() {
  const v1 = version === "v1";
  const { Client } = require(v1 ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client");
  const { StdioClientTransport } = require(v1 ? "@modelcontextprotocol/sdk/client/stdio.js" : "@modelcontextprotocol/client/stdio");
  const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode: "auto" } });
  client.setRequestHandler(v1 ? require("@modelcontextprotocol/sdk/types.js").ElicitRequestSchema : "elicitation/create", approve);
  await client.connect(new StdioClientTransport({ command, args: ["mcp", "serve", ...flags], env: process.env }));
  console.log("era:", v1 ? "legacy" : client.getProtocolEra());
  console.log("instructions:", client.getInstructions().replace(/\s+/g, " "));
  console.log("tools:", (await client.listTools()).tools.map((tool) => tool.name).join(" "));

  for (const [name, args] of JSON.parse(process.env.CALLS)) {
    const result = await client.callTool({ name, arguments: args });
    const text = result.content.map((block) => block.text).join(" ");
    console.log(`${name}: ${result._meta["belay/result"].code} ${result.isError === true} ${text.replace(/\s+/g, " ")}`);
  }
  await client.close();
}

main();
