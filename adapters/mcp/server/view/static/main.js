// Finding this view's task, following it, and telling the model what it has missed.

// A reopened chat sends the result straight after the input, and then there is nothing to find.
const BEFORE_FINDING = 200;
const MOST_TOLD = 10;
const LONGEST_TOLD = 2000;

const view = {
  taskId: null,
  task: null,
  work: new AbortController(),
  closed: false,
  // The state that the call's result gave the model, once it has returned.
  returned: null,
  actions: [],
  told: null,
};

// Stops whatever was being found or followed.
function restart() {
  view.work.abort();
  view.work = new AbortController();
  if (view.closed) view.work.abort();
  return view.work.signal;
}

function withoutTask(label, text) {
  restart();
  view.taskId = view.task = null;
  clearTranscript();
  showControls(null, null);
  showBadge(label, "idle");
  notice(text);
}

function canCall() {
  if (!host.capabilities.serverTools) {
    withoutTask("Not shown", "This app does not let the view reach the gateway. The chat has the result.");
  }
  return Boolean(host.capabilities.serverTools);
}

async function find(args) {
  if (!canCall()) return;
  const signal = restart();
  await sleep(BEFORE_FINDING);
  const wanted = { tool: host.context.toolInfo?.tool?.name, arguments: args };
  await repeat(async () => {
    const { task_id: taskId } = JSON.parse(await callTool("task_view_find", wanted, signal));
    if (taskId) follow(taskId);
    return taskId ? "done" : "nothing";
  }, signal);
}

function follow(taskId) {
  if (taskId === view.taskId || !canCall()) return;
  withoutTask("Loading", "");
  Object.assign(view, { taskId, actions: [] });
  remember(taskId);
  const { signal } = view.work;
  let position = {};
  let cap;
  repeat(async () => {
    const update = JSON.parse(await callTool("task_view_poll", { task_id: taskId, ...position }, signal));
    if (update.gone) {
      withoutTask("Not found", "The gateway no longer has this task. It has been pruned, or it is not yours to see.");
      return "done";
    }
    const changed = update.after !== position.after || update.seen !== position.seen;
    position = { after: update.after, seen: update.seen };
    cap = update.cap ?? cap;
    show(update, cap);
    if (update.outcome) return "done";
    return update.more ? "more" : changed ? "news" : "nothing";
  }, signal);
}

function show({ task, items, more, outcome }, cap) {
  const first = view.task === null;
  showStanding(task, cap);
  addItems(items, task);
  if (more) return;
  view.task = task;
  showControls(view.taskId, task);
  if (outcome) {
    closeTranscript();
    showOutcome(task, outcome);
    notice("");
  }
  // The chat itself gives a quick answer, so that needs only a line here.
  const quick = first && task.state === "completed" && hasEnded(view.returned);
  $("unfold").hidden = !outcome;
  fold(quick && !transcript.speakers.length && !outcome.files.length);
  keepUp();
  tellModel();
  if (!first && endedSinceReturning() && task.state !== "canceled") offerMessage(view.taskId);
}

const endedSinceReturning = () => view.returned !== null && !hasEnded(view.returned) && hasEnded(view.task.state);

// A call that is cut off has no result to name its task when the chat is reopened.
function remember(taskId) {
  const { viewState } = host.capabilities;
  if (viewState && !viewState.readOnly && host.context.viewState?.taskId !== taskId) {
    askHost("ui/set-view-state", { state: { taskId } });
  }
}

// The model is told only the gateway's facts and the user's own words. What agents say reaches it as a tool's result.
function tellModel() {
  const { task, taskId, actions } = view;
  if (!task) return;
  if (!endedSinceReturning() && !actions.length) return;
  const text = [
    `From the live view of task ${taskId}.`,
    ...actions.slice(-MOST_TOLD).map((action) => `The user ${action}. That is done: do not send it again.`),
    `The task is now ${task.state}. If that is news to you, task_wait(task_id="${taskId}") has the rest.`,
  ].join("\n");
  if (text === view.told) return;
  view.told = text;
  if (host.capabilities.updateModelContext) askHost("ui/update-model-context", { content: [{ type: "text", text }] });
}

// A message starts a turn of the model in the user's name, so only the user sends one.
function offerMessage(taskId) {
  if (!host.capabilities.message) return;
  const content = [{ type: "text", text: `Task ${taskId} has ended. Read its result and tell me what it came to.` }];
  notice("The task has ended.", "Discuss in the chat", async () => {
    notice("");
    if (!(await askHost("ui/message", { role: "user", content }))) offerMessage(taskId);
  });
}

// Some hosts pass on only a result's text. The gateway's line of facts comes after anything that an agent wrote.
function factsOf(result) {
  if (result.structuredContent) return result.structuredContent;
  const facts = /^state: ([a-z-]+) \|(?: \w+: [\w-]+ \|)*? task_id: ([\w-]+) \|/gm;
  const lines = [...textsOf(result).join("\n").matchAll(facts)];
  const [, state, task_id] = lines.at(-1) ?? [];
  return { state, task_id };
}

controls.onActed = (action) => {
  view.actions.push(action.length > LONGEST_TOLD ? `${action.slice(0, LONGEST_TOLD)}…` : action);
  tellModel();
};

Object.assign(host.handlers, {
  "ui/notifications/tool-input"({ arguments: args = {} }) {
    if (view.taskId === null && view.returned === null) find(args);
  },
  "ui/notifications/tool-result"(result) {
    const { task_id: taskId, state, error } = factsOf(result);
    view.returned = state ?? "unknown";
    // A host may report its own time-out as a result, while a task that was found is there all the same.
    const refused = !taskId && (error || view.taskId === null);
    if (refused) withoutTask("No task", textsOf(result).join("\n").slice(0, LONGEST_TOLD));
    if (taskId) follow(taskId);
    tellModel();
  },
  "ui/notifications/tool-cancelled"() {
    view.returned ??= "unknown";
    if (view.taskId === null) {
      withoutTask("Stopped", "The call was stopped before it named a task. Ask the chat to list your tasks.");
    } else if (view.task && isRunning(view.task.state)) {
      notice("The chat stopped waiting. Unless it makes the same call again, the task is canceled in a minute.");
    }
  },
  "ui/resource-teardown"() {
    view.closed = true;
    restart();
  },
});

await connect();
setText($("agent"), host.context.toolInfo?.tool?.name ?? "Task");
if (typeof host.context.viewState?.taskId === "string") follow(host.context.viewState.taskId);
