// MCP on stdio, passed to a running gateway message by message. It does what `isthmus mcp --url` does, on the Node
// that the application brings, so that nothing has to be installed. Messages pass as the text that they came in:
// parsing and writing them again would round large integers.
"use strict";

const { setTimeout: sleep } = require("node:timers/promises");
const { splitter } = require("./lines.cjs");
const { GatewayClient, Undelivered, parsed, revisionOf } = require("./client.cjs");
const { url } = require("./bundle.json");

const PARSE_ERROR = -32700;
const INTERNAL_ERROR = -32603;
const TOOLS_CHANGED = "notifications/tools/list_changed";
const RECONNECT_MS = 1000;

const client = new GatewayClient(url, (process.env.ISTHMUS_TOKEN ?? "").trim());
const requests = new Map();
let modern = false;
let standingBy = false;
let opened = Promise.resolve();

function write(text) {
  process.stdout.write(`${text.replace(/[\r\n]/g, " ")}\n`);
}

function send(message) {
  write(JSON.stringify({ jsonrpc: "2.0", ...message }));
}

function fail(id, code, message) {
  console.error(message);
  send({ id, error: { code, message } });
}

async function ask(request, signal) {
  let answered = false;
  let cause = "The gateway ended the call without an answer. If a task began, task_list shows it.";
  const deliver = (reply) => {
    answered ||= !("method" in reply.message);
    write(reply.text);
  };
  await client.post(request, deliver, signal).catch((failure) => (cause = failure.message));
  if (!answered && !signal?.aborted) fail(request.message.id, INTERNAL_ERROR, cause);
}

// The client sees one unbroken stream. After each break it is told that the tools may have changed.
async function listen(request, signal) {
  let acknowledged = false;
  let refused = false;
  const deliver = ({ message, text }) => {
    if (message.method !== "notifications/subscriptions/acknowledged") {
      refused = "error" in message;
      if (!("result" in message)) write(text);
    } else if (!acknowledged) {
      acknowledged = true;
      write(text);
    } else if (message.params?.notifications?.toolsListChanged) {
      send({ method: TOOLS_CHANGED, params: { _meta: message.params._meta } });
    }
  };
  while (!refused && !signal.aborted) {
    try {
      await client.post(request, deliver, signal);
    } catch (failure) {
      if (!acknowledged && !signal.aborted) return fail(request.message.id, INTERNAL_ERROR, failure.message);
    }
    await sleep(RECONNECT_MS);
  }
}

// The same for an older client.
async function standBy() {
  let broken = false;
  const announce = () => broken && send({ method: TOOLS_CHANGED });
  while (await client.standBy(announce, ({ text }) => write(text))) {
    broken = true;
    await sleep(RECONNECT_MS);
  }
}

function startRequest(frame) {
  const { id, method } = frame.message;
  const controller = new AbortController();
  modern = revisionOf(frame.message) !== undefined;
  requests.set(id, controller);
  (method === "subscriptions/listen" ? listen : ask)(frame, controller.signal).finally(() => requests.delete(id));
}

function tell(frame) {
  const { method, params } = frame.message;
  // Dropping its request is how a call is canceled in 2026, and in any revision where there is no session.
  if (method === "notifications/cancelled") requests.get(params?.requestId)?.abort();
  if (method === "notifications/initialized" && !standingBy) {
    standingBy = true;
    standBy();
  }
  if (!modern) client.post(frame, () => {}).catch(Undelivered.ignore);
}

async function take(line) {
  const frame = parsed(line);
  if (!frame) return fail(null, PARSE_ERROR, "Each line must be one JSON-RPC message.");
  if (frame.message.method === "initialize") {
    modern = false;
    return ask(frame);
  }
  return "method" in frame.message && "id" in frame.message ? startRequest(frame) : tell(frame);
}

async function end() {
  for (const controller of requests.values()) controller.abort();
  await client.leave();
  process.exit(0);
}

// What follows `initialize` waits for the session that it opens.
const takeLines = splitter((line) => {
  if (line.trim()) opened = opened.then(() => take(line));
});
process.stdin.on("data", takeLines).on("end", end);
process.stdout.on("error", end);
process.on("SIGTERM", end).on("SIGINT", end);
