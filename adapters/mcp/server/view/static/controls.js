// What the user can do: step in, answer and cancel. Stepping in and answering have a box each, so that words typed for
// one are never sent as the other, and the gateway checks that the task still stands where they were typed.

const controls = {
  taskId: null,
  task: null,
  question: null,
  readFields: null,
  waitingFor: null,
  confirming: false,
  busy: false,
  // The last message whose fate is unknown. Sent again under its id, it acts once.
  unsure: null,
  onActed() {},
};

function showControls(taskId, task) {
  const focused = document.activeElement;
  Object.assign(controls, { taskId, task });
  if (!controls.busy && transcript.taken.has(controls.unsure?.id)) {
    say($("problem"), "");
    settle();
  }
  const live = task !== null && !hasEnded(task.state);
  showQuestion(task?.question ?? null);
  showWaiting(task ?? {});
  controls.confirming &&= live;
  const open = live && task.listens && isRunning(task.state);
  const typed = $("step-text").value !== "";
  $("step-text").hidden = !open && !typed && !(live && focused === $("step-text"));
  $("step-send").hidden = $("step-text").hidden || !live;
  $("step-send").ariaDisabled = open && !controls.busy ? null : "true";
  $("answer-send").ariaDisabled = $("confirm-yes").ariaDisabled = controls.busy ? "true" : null;
  $("cancel").hidden = !live;
  $("controls").hidden = controls.confirming || !(live || typed);
  $("confirm").hidden = !controls.confirming;
  if (focused !== document.body && !focused.checkVisibility()) $("scroller").focus({ preventScroll: true });
}

const refreshControls = () => showControls(controls.taskId, controls.task);

function showQuestion(question) {
  if (question?.id === controls.question?.id) return;
  const unsent = $("answer-text").value.trim();
  if (unsent && !controls.busy) say($("problem"), `That question is no longer open. You had typed: ${unsent}`);
  controls.question = question;
  $("answer-text").value = "";
  $("answer-fields").replaceChildren();
  $("answer").hidden = !question;
  if (!question) return;
  // The next keys that the user presses were meant for the last question.
  if ($("answer").contains(document.activeElement)) $("scroller").focus({ preventScroll: true });
  const signIn = "Sign in as it asks, then say so here. Never type a password or key.";
  setText($("answer-title"), controls.task.state === "auth-required" ? signIn : "The task waits for your answer.");
  controls.readFields = question.schema ? showFields($("answer-fields"), question.schema) : null;
  $("answer-text").hidden = Boolean(question.schema);
}

function link(label, url) {
  const address = element("p", "aside copy", url);
  if (!host.capabilities.openLinks) return [address];
  const open = async () => {
    if (!(await askHost("ui/open-link", { url }))) say($("problem"), "The link was not opened. Copy it instead.");
  };
  return [button(label, "", open), address];
}

function approvalLines({ reason, approvers, url, command }) {
  const lines = [
    element("strong", "", reason),
    element("p", "", `Only ${approvers} can decide this, outside the chat. The task then goes on by itself.`),
  ];
  if (url) return [...lines, ...link("Open in the console", url)];
  const how = element("p", "", "This gateway has no console. To approve, run in a terminal:");
  return [...lines, how, element("code", "copy", command)];
}

function accountLines({ card, url }) {
  const title = element("strong", "", `Connect your own account for "${card}".`);
  return [title, element("p", "", "The task then goes on by itself."), ...link("Connect", url)];
}

function showWaiting({ approval, account }) {
  const waitingFor = approval?.id ?? account?.url ?? null;
  if (waitingFor === controls.waitingFor) return;
  controls.waitingFor = waitingFor;
  $("waiting").replaceChildren(...(approval ? approvalLines(approval) : account ? accountLines(account) : []));
  $("waiting").hidden = !waitingFor;
}

// One action at a time.
async function act(work) {
  if (controls.busy) return;
  controls.busy = true;
  say($("problem"), "");
  refreshControls();
  try {
    await work();
  } catch (error) {
    const doubt = "That may not have reached the gateway. Try again: it will not be done twice.";
    say($("problem"), error instanceof Refused ? error.message : `${doubt} (${error.message})`);
  }
  controls.busy = false;
  refreshControls();
}

// `onSent` is given the message's id once the gateway is known to have it.
async function send(content, onSent) {
  const args = { task_id: controls.taskId, ...content };
  const key = JSON.stringify(args);
  if (controls.unsure?.key !== key) {
    const digits = [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0"));
    controls.unsure = { key, id: digits.join("") };
  }
  controls.unsure.onSent = onSent;
  await callTool("task_view_send", { ...args, message_id: controls.unsure.id });
  settle();
}

function settle() {
  const { id, onSent } = controls.unsure;
  controls.unsure = null;
  onSent(id);
}

function stepIn() {
  const box = $("step-text");
  const typed = box.value;
  const message = typed.trim();
  if (!message) return;
  if (!isRunning(controls.task?.state)) {
    return say($("problem"), "The task is not working now, so this was not sent. It is kept here.");
  }
  const onSent = (id) => {
    addPending(id, message);
    if (box.value.startsWith(typed)) box.value = box.value.slice(typed.length);
    controls.onActed(`stepped in with ${JSON.stringify(message)}`);
  };
  act(() => send({ message }, onSent));
}

function answer() {
  const { question, readFields } = controls;
  const given = readFields ? readFields() : $("answer-text").value.trim();
  if (!question || !given) return;
  const onSent = () => {
    if (controls.question?.id === question.id) {
      $("answer-text").value = "";
      $("answer").hidden = true;
      $("scroller").focus({ preventScroll: true });
    }
    controls.onActed(`answered its question with ${JSON.stringify(given)}`);
  };
  act(async () => {
    try {
      await send({ question_id: question.id, [readFields ? "data" : "message"]: given }, onSent);
    } catch (error) {
      if (controls.question?.id !== question.id) error.message += ` You had typed: ${JSON.stringify(given)}`;
      throw error;
    }
  });
}

function askToConfirm(confirming) {
  controls.confirming = confirming;
  refreshControls();
  $(confirming ? "confirm-no" : "cancel").focus();
}

function cancel() {
  act(async () => {
    await callTool("task_cancel", { task_id: controls.taskId });
    controls.onActed("asked to cancel it");
  });
}

function onEnter(target, action) {
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    if (!event.repeat) action();
  });
}

onPress($("step-send"), stepIn);
onEnter($("step-text"), stepIn);
onPress($("answer-send"), answer);
onEnter($("answer-text"), answer);
onEnter($("answer-fields"), answer);
onPress($("cancel"), () => askToConfirm(true));
onPress($("confirm-no"), () => askToConfirm(false));
onPress($("confirm-yes"), cancel);
$("confirm").addEventListener("keydown", (event) => event.key === "Escape" && askToConfirm(false));
