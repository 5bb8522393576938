// The relay's connection to a running gateway. A frame is a message, with the text that it was read from.
"use strict";

const http = require("node:http");
const https = require("node:https");
const { setTimeout: sleep } = require("node:timers/promises");
const tls = require("node:tls");
const { splitter } = require("./lines.cjs");

const NAMED_BY = new Map([
  ["tools/call", "name"],
  ["prompts/get", "name"],
  ["resources/read", "uri"],
  ...["tasks/get", "tasks/update", "tasks/cancel"].map((method) => [method, "taskId"]),
]);
const SESSION = "mcp-session-id";
const CONNECT_MS = 10_000;
const RESTART_MS = 15_000;
const RETRY_MS = 250;
const IN_SETTINGS = "Enter another in this extension's settings.";

// Its message says why, and may be shown to the client. `passing`: nothing was acted on, and the gateway may only be
// restarting.
class Undelivered extends Error {
  constructor(message, passing = false) {
    super(message);
    this.passing = passing;
  }

  static ignore(failure) {
    if (!(failure instanceof Undelivered)) throw failure;
  }
}

class SessionLost extends Undelivered {}

function parsed(text) {
  try {
    const message = JSON.parse(text);
    return message?.constructor === Object ? { message, text } : undefined;
  } catch {
    return undefined;
  }
}

function revisionOf(message) {
  return message.params?._meta?.["io.modelcontextprotocol/protocolVersion"];
}

function header(value) {
  const plain = /^[ -~]*$/.test(value) && value === value.trim() && !value.startsWith("=?");
  return plain ? value : `=?base64?${Buffer.from(value).toString("base64")}?=`;
}

// The headers in which a 2026 request repeats its body, for proxies to route by.
function routing(message) {
  const revision = revisionOf(message);
  if (revision === undefined) return undefined;
  const name = message.params[NAMED_BY.get(message.method)];
  const headers = { "mcp-protocol-version": header(`${revision}`), "mcp-method": header(`${message.method}`) };
  return typeof name === "string" ? { ...headers, "mcp-name": header(name) } : headers;
}

// A company's own authority is in the system's store, which Node can read from 22.15 on.
function agentFor(url) {
  if (url.startsWith("http:")) return new http.Agent();
  const ca = tls.getCACertificates && [...tls.getCACertificates(), ...tls.getCACertificates("system")];
  return new https.Agent({ secureContext: tls.createSecureContext({ ca }) });
}

// Posts the relay's messages, and opens its session again when that is lost.
class GatewayClient {
  #url;
  #token;
  #agent;
  #reached = false;
  #opening;
  #session = {};
  #reopening;

  constructor(url, token) {
    this.#url = url;
    this.#token = token;
    this.#agent = agentFor(url);
  }

  // Sends one message and delivers all that comes back. It is sent again only if it was surely not acted on.
  async post(frame, deliver, signal) {
    const deadline = Date.now() + (this.#reached ? RESTART_MS : 0);
    for (;;) {
      const session = this.#session;
      try {
        return await this.#post(frame, deliver, signal).catch(async (failure) => {
          if (!(failure instanceof SessionLost && "method" in frame.message)) throw failure;
          await this.#reopen(session);
          return this.#post(frame, deliver, signal);
        });
      } catch (failure) {
        if (!failure.passing || signal?.aborted || Date.now() >= deadline) throw failure;
      }
      await sleep(RETRY_MS);
    }
  }

  // Holds an older session's stream of notifications until it ends. False if the gateway has no such stream.
  async standBy(opened, deliver) {
    const session = this.#session;
    if (!session[SESSION]) return false;
    try {
      const response = await this.#request("GET", session);
      if (response.statusCode === 200) {
        opened();
        await this.#read(response, deliver);
      }
      response.resume();
      if (response.statusCode === 404) await this.#reopen(session);
      return response.statusCode !== 405;
    } catch (failure) {
      Undelivered.ignore(failure);
      return true;
    }
  }

  async leave() {
    if (!this.#session[SESSION]) return;
    await this.#request("DELETE", this.#session, undefined, AbortSignal.timeout(1000)).catch(Undelivered.ignore);
  }

  async #post(frame, deliver, signal) {
    const opening = frame.message.method === "initialize";
    const headers = opening ? {} : (routing(frame.message) ?? this.#session);
    const response = await this.#request("POST", headers, frame.text, signal);
    if (response.statusCode === 404 && headers[SESSION]) {
      response.resume();
      throw new SessionLost("The gateway keeps forgetting this session.");
    }
    this.#reached ||= response.statusCode < 400;
    await this.#read(response, (reply) => {
      if (opening && reply.message.result) this.#opened(frame, reply.message.result, response.headers[SESSION]);
      const answersRequest = reply.message.error && "method" in frame.message;
      deliver(answersRequest ? parsed(JSON.stringify({ ...reply.message, id: frame.message.id })) : reply);
    });
  }

  #opened(opening, result, id) {
    this.#opening = opening;
    this.#session = { "mcp-protocol-version": header(`${result.protocolVersion}`), ...(id && { [SESSION]: id }) };
  }

  // A restarted gateway has forgotten the session, so the client's own opening is said again for it.
  async #reopen(lost) {
    if (this.#session === lost && !this.#reopening) {
      const initialized = parsed('{"jsonrpc":"2.0","method":"notifications/initialized"}');
      this.#reopening = this.#post(this.#opening, () => {})
        .then(() => this.#post(initialized, () => {}))
        .finally(() => (this.#reopening = undefined));
    }
    await this.#reopening;
  }

  // Each request has a connection of its own, so one that fails before it is connected was surely not sent.
  #request(method, headers, body, signal) {
    return new Promise((resolve, reject) => {
      if (!/^[!-~]+$/.test(this.#token) || this.#token.startsWith("${")) {
        throw new Undelivered(`The access token is missing, or has a character that no token has. ${IN_SETTINGS}`);
      }
      const always = {
        authorization: `Bearer ${this.#token}`,
        accept: "application/json, text/event-stream",
        "content-type": "application/json",
      };
      const secure = this.#url.startsWith("https:");
      const options = { method, headers: { ...always, ...headers }, agent: this.#agent, signal };
      const request = (secure ? https : http).request(this.#url, options, resolve);
      const overdue = setTimeout(() => request.destroy(new Error("no connection in time")), CONNECT_MS);
      let connected = false;
      request.on("socket", (socket) =>
        socket.once(secure ? "secureConnect" : "connect", () => {
          connected = true;
          clearTimeout(overdue);
          socket.setKeepAlive(true, 30_000);
        }),
      );
      request.on("error", (error) => {
        clearTimeout(overdue);
        reject(connected ? this.#broken(error) : this.#unreached(error));
      });
      request.end(body);
    });
  }

  async #read(response, deliver) {
    const streams = response.headers["content-type"]?.startsWith("text/event-stream");
    const chunks = [];
    let data = [];
    const takeEvents = splitter((line) => {
      if (line.startsWith("data:")) data.push(line.slice("data:".length).trimStart());
      if (line) return;
      const frame = parsed(data.join("\n"));
      data = [];
      if (frame) deliver(frame);
    });
    try {
      for await (const chunk of response) streams ? takeEvents(chunk) : chunks.push(chunk);
    } catch (error) {
      throw this.#broken(error);
    }
    if (streams || response.statusCode === 202) return;
    const frame = parsed(Buffer.concat(chunks).toString());
    if (!frame?.message.jsonrpc) throw this.#refusal(response.statusCode, frame?.message.error?.message);
    deliver(frame);
  }

  #unreached(error) {
    const cause = error.message || error.code;
    return new Undelivered(`The gateway at ${this.#url} cannot be reached (${cause}). Check the network or VPN.`, true);
  }

  #broken(error) {
    const cause = error.message || error.code;
    return new Undelivered(`The connection to ${this.#url} broke (${cause}). If a task began, task_list shows it.`);
  }

  // A proxy answers 503 when it has nowhere to send a request; after a 502 or 504 it may have been acted on.
  #refusal(status, reason) {
    const gateway = `The gateway at ${this.#url}`;
    if (status === 401) {
      return new Undelivered(`${gateway} refused the access token: it is unknown, expired or revoked. ${IN_SETTINGS}`);
    }
    const explained = typeof reason === "string" && status !== 404;
    const rest = explained ? `: ${reason}` : ", and not in MCP. Tell whoever gave you this extension.";
    return new Undelivered(`${gateway} answered ${status}${rest}`, status === 503);
  }
}

module.exports = { GatewayClient, Undelivered, parsed, revisionOf };
