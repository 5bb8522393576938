// The host: JSON-RPC over postMessage, and the look and size that it asks for.

const PROTOCOL_VERSION = "2026-01-26";
const TALLEST = 600;
const TOOL_TIMEOUT = 45_000;

// The gateway understood the call and said no. Any other error may pass, and leaves open whether the call acted.
class Refused extends Error {}

const host = {
  capabilities: {},
  context: {},
  handlers: { ping() {}, "ui/notifications/host-context-changed": adopt },
  requests: new Map(),
  lastId: 0,
};

function post(message) {
  window.parent.postMessage({ jsonrpc: "2.0", ...message }, "*");
}

function request(method, params, signal) {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const id = ++host.lastId;
    const abandon = () => {
      host.requests.delete(id);
      post({ method: "notifications/cancelled", params: { requestId: id } });
      reject(new Error("No answer came."));
    };
    signal?.addEventListener("abort", abandon, { once: true });
    host.requests.set(id, ({ result, error }) => {
      signal?.removeEventListener("abort", abandon);
      host.requests.delete(id);
      if (error) reject(new Error(error.message));
      else resolve(result);
    });
    post({ id, method, params });
  });
}

window.addEventListener("message", ({ source, data }) => {
  if (source !== window.parent || data?.jsonrpc !== "2.0") return;
  if (data.method === undefined) return host.requests.get(data.id)?.(data);
  const known = Object.hasOwn(host.handlers, data.method);
  if (known) host.handlers[data.method](data.params ?? {});
  if (data.id === undefined) return;
  post(known ? { id: data.id, result: {} } : { id: data.id, error: { code: -32601, message: "Method not found" } });
});

function textsOf(result) {
  return (result.content ?? []).filter((block) => block.type === "text").map((block) => block.text);
}

// Returns the first text of the result.
async function callTool(name, args, signal) {
  const limit = AbortSignal.any([AbortSignal.timeout(TOOL_TIMEOUT), ...(signal ? [signal] : [])]);
  const result = await request("tools/call", { name, arguments: args }, limit);
  const [text] = textsOf(result);
  if (result.isError) throw new Refused(text);
  return text;
}

// For what the view can do without. Returns whether the host did it.
async function askHost(method, params) {
  try {
    return !(await request(method, params))?.isError;
  } catch {
    return false;
  }
}

function adopt(changes) {
  const root = document.documentElement;
  Object.assign(host.context, changes);
  const { theme, styles, containerDimensions, safeAreaInsets } = host.context;
  const size = containerDimensions ?? {};
  if (theme) root.dataset.theme = theme;
  root.style.cssText = "";
  // `styles.css.fonts` is left out, since it would load from the network.
  for (const [name, value] of Object.entries(styles?.variables ?? {})) {
    if (name.startsWith("--") && value) root.style.setProperty(name, value);
  }
  if (size.height) root.style.setProperty("--height", "100vh");
  root.style.setProperty("--max-height", size.height ? "none" : `${Math.min(size.maxHeight || TALLEST, TALLEST)}px`);
  const insets = ["top", "right", "bottom", "left"].map((side) => `${safeAreaInsets?.[side] ?? 0}px`);
  root.style.setProperty("--insets", insets.join(" "));
}

async function connect() {
  const { hostCapabilities, hostContext } = await request("ui/initialize", {
    appInfo: { name: "isthmus", version: VERSION },
    appCapabilities: {},
    protocolVersion: PROTOCOL_VERSION,
  });
  host.capabilities = hostCapabilities ?? {};
  adopt(hostContext ?? {});
  post({ method: "ui/notifications/initialized", params: {} });
  new ResizeObserver(() => {
    const height = Math.ceil(document.body.getBoundingClientRect().height);
    post({ method: "ui/notifications/size-changed", params: { height } });
  }).observe(document.body);
}
