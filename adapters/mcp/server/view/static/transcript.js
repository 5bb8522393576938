// The header and the transcript: how the task stands, and who has said what.

const STATES = {
  submitted: ["Working", "busy"],
  working: ["Working", "busy"],
  "input-required": ["Needs an answer", "wait"],
  "auth-required": ["Needs a sign-in", "wait"],
  completed: ["Completed", "good"],
  failed: ["Failed", "bad"],
  rejected: ["Rejected", "bad"],
  canceled: ["Canceled", "idle"],
};
const COLOURS = 6;
const LONGEST_DRAFT = 100_000;

const isRunning = (state) => STATES[state]?.[1] === "busy";
const hasEnded = (state) => ["good", "bad", "idle"].includes(STATES[state]?.[1]);

// `pending` has the messages sent from here that the task has not taken in yet, and `taken` the ids of those it has.
const transcript = { speakers: [], pending: new Map(), taken: new Set(), draft: "", following: true };

function clearTranscript() {
  Object.assign(transcript, { speakers: [], pending: new Map(), taken: new Set(), draft: "", following: true });
  for (const id of ["log", "pending", "draft", "outcome"]) $(id).replaceChildren();
  $("scroller").hidden = $("outcome").hidden = $("spend").hidden = true;
}

function showBadge(label, tone) {
  setText($("state"), label);
  $("state").dataset.tone = tone;
}

function showStanding(task, cap) {
  const { cost, speakers } = task;
  setText($("agent"), task.agent);
  showBadge(...(task.approval ? ["Needs approval", "wait"] : STATES[task.state]));
  const share = cap.amount ? Math.min(cost.amount / cap.amount, 1) : Math.sign(cost.amount);
  setText($("cost"), `${cost.written} of ${cap.written}${cost.caveats}`);
  $("meter").firstChild.style.width = `${share * 100}%`;
  $("meter").dataset.tone = share < 0.8 ? "busy" : "wait";
  $("spend").hidden = $("scroller").hidden = false;

  const names = new Intl.ListFormat("en").format(speakers);
  const speaking = speakers.length ? `${names} ${speakers.length > 1 ? "are" : "is"} speaking…` : "";
  say($("activity"), isRunning(task.state) ? [speaking, task.note].filter(Boolean).join(" ") || "Working…" : "");
}

function entry(className, speaker, labels, item) {
  const heading = element("p", "", element("bdi", "speaker", speaker));
  heading.append(...labels.flatMap((label) => [" ", element("bdi", "label", label)]));
  return element("article", className, heading, words(item.text, item.omitted));
}

function colourOf(speaker) {
  if (!transcript.speakers.includes(speaker)) transcript.speakers.push(speaker);
  return `c${transcript.speakers.indexOf(speaker) % COLOURS}`;
}

function addItems(items, task) {
  const before = transcript.draft;
  for (const item of items) {
    if (item.kind === "draft") {
      transcript.draft = ((item.append ? transcript.draft : "") + item.text).slice(0, LONGEST_DRAFT);
    } else if (item.kind === "sent") {
      transcript.taken.add(item.id);
      transcript.pending.get(item.id)?.remove();
      transcript.pending.delete(item.id);
      $("log").append(entry("sent", item.by ?? "You", item.by ? ["for you"] : [], item));
    } else {
      $("log").append(entry(colourOf(item.speaker), item.speaker, item.labels ?? ["asks you"], item));
    }
  }
  if (transcript.draft !== before) {
    $("draft").replaceChildren(entry(colourOf(task.agent), task.agent, [], { text: transcript.draft }));
  }
}

function addPending(id, text) {
  if (transcript.taken.has(id) || transcript.pending.has(id)) return;
  transcript.pending.set(id, $("pending").appendChild(entry("sent", "You", ["joins at the next turn"], { text })));
  transcript.following = true;
  keepUp();
}

function closeTranscript() {
  $("draft").replaceChildren();
  for (const unread of transcript.pending.values()) unread.querySelector(".label").textContent = "not read";
}

// The newest words stay in sight, unless the reader has scrolled back.
function keepUp() {
  if (transcript.following) $("scroller").scrollTop = $("scroller").scrollHeight;
}

let lastScrollTop = 0;
$("scroller").addEventListener("scroll", () => {
  const { scrollTop, scrollHeight, clientHeight } = $("scroller");
  if (scrollHeight - scrollTop - clientHeight < 24) transcript.following = $("outcome").hidden;
  else if (scrollTop < lastScrollTop) transcript.following = false;
  lastScrollTop = scrollTop;
});
new ResizeObserver(keepUp).observe($("scroller"));

function fold(folded) {
  document.body.classList.toggle("folded", folded);
  $("unfold").textContent = folded ? "Show" : "Hide";
  $("unfold").ariaExpanded = String(!folded);
}

onPress($("unfold"), () => fold($("unfold").ariaExpanded === "true"));
