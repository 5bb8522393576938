// Drives the gateway with a TypeScript SDK and prints what it saw: node client.mjs FOLDER JSON.
import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(`${process.argv[2]}/`);
const { sdk, options, url, headers, stdio, gate } = JSON.parse(process.argv[3]);
const from = (first, second) => require(sdk === 1 ? `@modelcontextprotocol/sdk/client/${first}.js` : `@modelcontextprotocol/client${second}`);

const client = new (from("index", "").Client)({ name: "test", version: "1" }, options);
await client.connect(
  stdio
    ? new (from("stdio", "/stdio").StdioClientTransport)(stdio)
    : new (from("streamableHttp", "").StreamableHTTPClientTransport)(new URL(url), { requestInit: { headers } }),
);
const call = (name, given, more) =>
  client.callTool({ name, arguments: given }, ...(sdk === 1 ? [undefined, more] : [more]));

const progress = [];
const tools = (await client.listTools()).tools.map((tool) => tool.name);
function onprogress(report) {
  progress.push(report.message);
  writeFileSync(gate, "");
}
await call("waiter", { message: gate }, { onprogress });
const asked = await call("asker", { message: "hi" });
const answered = await call("task_reply", { task_id: asked.structuredContent.task_id, message: "Ada" });
const gallery = await call("gallery", { message: "show" });
const failed = await call("half_done", { message: "go" });
const read = await client.readResource({ uri: `isthmus://tasks/${failed.structuredContent.task_id}/draft` });
console.log(
  JSON.stringify({
    revision: client.getNegotiatedProtocolVersion?.(),
    tools,
    progress,
    answer: answered.structuredContent.text,
    content: gallery.content.map((block) => block.type),
    isError: failed.isError,
    resource: read.contents[0].text,
  }),
);
await client.close();
