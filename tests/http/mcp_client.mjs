// Usage: node mcp_client.mjs NODE_MODULES URL TOKEN MODE. Prints what the official TypeScript client got.
import { createRequire } from "node:module";

const [modules, url, token, mode] = process.argv.slice(2);
const { Client, StreamableHTTPClientTransport } = createRequire(`${modules}/`)("@modelcontextprotocol/client");

const options = { capabilities: { elicitation: { form: {} } }, versionNegotiation: { mode } };
const client = new Client({ name: "test", version: "1" }, options);
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { answer: "x" } }));
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const progress = [];
const call = (name, args) =>
  client.callTool({ name, arguments: args }, { onprogress: (each) => progress.push(each.message) });
const tools = (await client.listTools()).tools.map((each) => each.name);
const [doubled, asked] = [await call("double", { value: 21 }), await call("quiz", { word: "ask" })];
console.log(JSON.stringify({ tools, doubled, asked, progress }));
await client.close();
