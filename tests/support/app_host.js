// A chat's side of a view, on the extension's published AppBridge. `window.mcp` reaches a real MCP client.
import { AppBridge, PostMessageTransport } from "@modelcontextprotocol/ext-apps/app-bridge";

window.mount = async (capabilities, hostContext) => {
  const frame = document.querySelector("iframe");
  const bridge = new AppBridge(null, { name: "test-host", version: "1" }, capabilities, { hostContext });
  const noted = (kind) => async (params) => (await window.note(kind, params), {});
  bridge.oncalltool = (params) => window.mcp("tools/call", params);
  bridge.onreadresource = (params) => window.mcp("resources/read", params);
  bridge.onupdatemodelcontext = noted("context");
  bridge.onmessage = noted("message");
  bridge.onopenlink = noted("link");
  bridge.ondownloadfile = noted("download");
  bridge.onsetviewstate = noted("state");
  bridge.onsizechange = ({ height }) => hostContext.containerDimensions?.height || (frame.style.height = `${height}px`);
  const initialized = new Promise((resolve) => (bridge.oninitialized = resolve));
  await bridge.connect(new PostMessageTransport(frame.contentWindow, frame.contentWindow));
  frame.src = "https://view.test/";
  await initialized;
  window.bridge = bridge;
};
