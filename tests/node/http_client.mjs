// Runs one load to its end through a lab host's /mcp, and cancels a second.
// The arguments are the endpoint and the URL to load; the token is in the environment.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [endpoint, url] = process.argv.slice(2);

async function connect(headers) {
  const client = new Client({ name: "typescript", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(endpoint), { requestInit: { headers } }));
  return client;
}

const refusal = await connect({}).catch((error) => error.code);
const client = await connect({ Authorization: `Bearer ${process.env.TOKEN}` });
const load = (seconds, options) =>
  client.callTool({ name: "run_load", arguments: { url, rate: 50, seconds } }, undefined, options);

const progress = [];
const whole = (await load(1.2, { onprogress: ({ message }) => progress.push(message) })).structuredContent;

const cancelling = new AbortController();
const onprogress = ({ message }) => message.includes("under load") && cancelling.abort();
await load(250, { onprogress, signal: cancelling.signal }).catch(() => {});
const jobs = async () => (await client.callTool({ name: "list_jobs", arguments: {} })).structuredContent;
while ((await jobs()).jobs.some(({ kind }) => kind === "experiment")) {
  await new Promise((resolve) => setTimeout(resolve, 100));
}
const cancelled = (await jobs()).ended.find(({ kind }) => kind === "experiment");
await client.close();

console.log(JSON.stringify({ refusal, progress, whole, cancelled }));
