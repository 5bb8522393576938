// Stands between the conformance suite and the gateway: node proxy.mjs GATEWAY_URL, with TOKEN set. Prints its port.
// The suite cannot send a token, and its fixture tools take bare arguments where a card takes them as `data`.
import http from "node:http";
import { buffer } from "node:stream/consumers";

function asData(body) {
  try {
    const message = JSON.parse(body);
    if (message.method !== "tools/call" || message.params.name.startsWith("task_")) return body;
    message.params.arguments = { data: message.params.arguments ?? {} };
    return Buffer.from(JSON.stringify(message));
  } catch {
    return body;
  }
}

const server = http.createServer(async (request, response) => {
  const body = asData(await buffer(request));
  const { "transfer-encoding": _, ...given } = request.headers;
  const headers = { ...given, authorization: `Bearer ${process.env.TOKEN}`, "content-length": body.length };
  const onward = http.request(`${process.argv[2]}/mcp`, { method: request.method, headers, agent: false }, (reply) => {
    response.writeHead(reply.statusCode, reply.headers).flushHeaders();
    reply.pipe(response);
  });
  onward.on("error", () => response.destroy());
  response.on("close", () => onward.destroy());
  onward.end(body);
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
