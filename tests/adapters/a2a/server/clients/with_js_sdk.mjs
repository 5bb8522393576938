// For @a2a-js/sdk 0.3 and 1.x. It is run from standard input, so that it finds the working directory's packages.
import * as sdk from "@a2a-js/sdk";
import { ClientFactory, DefaultAgentCardResolver, JsonRpcTransportFactory, RestTransportFactory } from "@a2a-js/sdk/client";

const [base, webhook, binding] = process.argv.slice(2);
const current = "TaskState" in sdk;
const fetchImpl = (url, init = {}) => {
  const headers = new Headers(init.headers);
  headers.set("Authorization", process.env.AUTHORIZATION);
  return fetch(url, { ...init, headers });
};
const Transport = binding === "rest" ? RestTransportFactory : JsonRpcTransportFactory;
const factory = new ClientFactory({
  transports: [new Transport({ fetchImpl })],
  cardResolver: new DefaultAgentCardResolver({ fetchImpl }),
});

const text = (value) => (current ? { text: value } : { kind: "text", text: value });
const data = (value) => (current ? { data: value } : { kind: "data", data: value });
const file = (bytes) => (current ? { raw: bytes } : { kind: "file", file: { bytes } });
const held = (part) => {
  const value = current ? part.content.value : (part.text ?? part.data ?? part.file.bytes);
  return Buffer.isBuffer(value) ? value.toString("base64") : value;
};
const saying = (parts, taskId) => {
  const message = { messageId: crypto.randomUUID(), parts, taskId };
  return current
    ? sdk.SendMessageRequest.fromJSON({ message: { ...message, role: "ROLE_USER" } })
    : { message: { ...message, kind: "message", role: "user" } };
};
const streamed = async (stream) => (await Array.fromAsync(stream)).map((event) => event.payload?.value ?? event);

const echo = await factory.createFromUrl(`${base}/a2a/echo/`);
const asker = await factory.createFromUrl(`${base}/a2a/asker/`);
const sent = await echo.sendMessage(saying([text("héllo"), data({ n: 42 }), file("AAE=")]));
const events = await streamed(asker.sendMessageStream(saying([text("Hi")])));
const taskId = events[0].id;
await (current
  ? asker.createTaskPushNotificationConfig(sdk.TaskPushNotificationConfig.fromJSON({ taskId, url: webhook }))
  : asker.setTaskPushNotificationConfig({ taskId, pushNotificationConfig: { url: webhook } }));
const done = await asker.sendMessage(saying([text("Ada")], taskId));
const canceled = await asker.cancelTask({ id: (await asker.sendMessage(saying([text("Hi")]))).id });
const refusal = await streamed(asker.sendMessageStream(saying([text("Hi")], "none"))).catch((error) => error);

console.log(
  JSON.stringify({
    echo: (await echo.getTask({ id: sent.id })).artifacts[0].parts.map(held),
    question: held(events.at(-1).status.message.parts[0]),
    answer: held(done.artifacts[0].parts[0]),
    canceled: canceled.status.state === (current ? sdk.TaskState.TASK_STATE_CANCELED : "canceled"),
    missing: refusal.message,
  }),
);
