// Asking the gateway again and again. Each call waits there for news, so a quiet task costs few of them.

const BETWEEN_POLLS = 250;
const BETWEEN_EMPTY_POLLS = 1000;
const LONGEST_BACKOFF = 15_000;
const GIVE_UP_FAILING = 5 * 60_000;
const GIVE_UP_QUIET = 60 * 60_000;

function notice(text, label, action) {
  setText($("notice-text"), text);
  say($("notice-action"), label ?? "");
  $("notice-action").onclick = (event) => event.detail <= 1 && action();
  $("notice").hidden = !text;
}

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

function visible() {
  return new Promise((resolve) => {
    if (document.hidden) document.addEventListener("visibilitychange", resolve, { once: true });
    else resolve();
  });
}

// Calls `step` until it returns "done" or `signal` aborts. Otherwise it returns "more", "news" or "nothing".
async function repeat(step, signal) {
  let failures = 0;
  let failingSince = Date.now();
  let newsAt = Date.now();
  const rest = async (text, label) => {
    await new Promise((resolve) => {
      notice(text, label, resolve);
      // Whoever comes back and answers or cancels must see what follows.
      for (const use of ["click", "keydown"]) document.addEventListener(use, resolve, { once: true, signal });
    });
    notice("");
    failingSince = newsAt = Date.now();
  };
  while (!signal.aborted) {
    let found;
    try {
      found = await step();
    } catch (error) {
      if (signal.aborted) return;
      if (failures === 0) failingSince = Date.now();
      failures += 1;
      if (Date.now() - failingSince > GIVE_UP_FAILING) {
        await rest(`The gateway cannot be reached. ${error.message}`, "Try again");
      } else {
        if (failures > 1) notice(`Reconnecting. ${error.message}`);
        await sleep(Math.min(250 * 2 ** failures, LONGEST_BACKOFF));
      }
      continue;
    }
    if (found === "done") return;
    if (failures > 1) notice("");
    failures = 0;
    if (found !== "nothing") newsAt = Date.now();
    if (Date.now() - newsAt > GIVE_UP_QUIET) await rest("Nothing has happened for an hour.", "Check again");
    if (found !== "more") await sleep(found === "news" ? BETWEEN_POLLS : BETWEEN_EMPTY_POLLS);
    await visible();
  }
}
