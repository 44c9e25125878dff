// Lists a server's tools and runs an experiment. The arguments are the server's command.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [command, ...args] = process.argv.slice(2);
const client = new Client({ name: "test", version: "1" });
await client.connect(new StdioClientTransport({ command, args, env: process.env }));

const { tools } = await client.listTools();
const progress = [];
const document = { name: "Pause", nodes: [{ id: "pause", type: "delay", ms: 300 }] };
const result = await client.callTool({ name: "run_experiment", arguments: { document } }, undefined, {
  onprogress: ({ message }) => progress.push(message),
});
await client.close();

const outcome = result.structuredContent.outcome;
console.log(JSON.stringify({ tools: tools.map(({ name }) => name), progress, outcome }));
