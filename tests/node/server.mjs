// An MCP server with sessions, made with the official TypeScript SDK, which counts what it serves.
// It prints its port. /counts gives the counts, and /forget expires every session.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const sessions = new Map();
let calls = 0;
let opened = 0;

function newServer() {
  const server = new McpServer({ name: "typescript", version: "1" }, { capabilities: { logging: {} } });
  const inputSchema = { a: z.number(), b: z.number() };
  server.registerTool("add", { inputSchema }, async ({ a, b }, { sendNotification }) => {
    calls += 1;
    await sendNotification({ method: "notifications/message", params: { level: "info", data: "adding" } });
    if (a < 0) throw new Error("below zero");
    return { content: [{ type: "text", text: `${a + b}` }], structuredContent: { result: a + b } };
  });
  return server;
}

async function newSession(enableJsonResponse) {
  const transport = new StreamableHTTPServerTransport({
    enableJsonResponse,
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => {
      opened += 1;
      sessions.set(id, transport);
    },
    onsessionclosed: (id) => sessions.delete(id),
  });
  await newServer().connect(transport);
  return transport;
}

const listener = createServer(async (request, response) => {
  if (request.url === "/forget") sessions.clear();
  if (!request.url.endsWith("/mcp")) {
    return response.end(JSON.stringify({ calls, opened, left: sessions.size }));
  }
  const id = request.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await newSession(request.url === "/json/mcp");
  return transport ? transport.handleRequest(request, response) : response.writeHead(404).end();
});
listener.listen(0, "127.0.0.1", () => console.log(listener.address().port));
