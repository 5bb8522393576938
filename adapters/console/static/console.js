// Keeps pages up to date by fetching them again and patching what differs. Everything else works without it.
"use strict";

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const parsed = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");
const UNTOUCHED = "textarea, select, noscript";

// What somebody has typed, or has just been refused, stays even when the fresh page lacks it.
const typedIn = (element) => [...element.querySelectorAll("textarea")].some((field) => field.value);
const stays = (element) => ["refusal", "restored"].includes(element.id) || typedIn(element);

// These fields say which showing of a form this is, and what its message was written for. An update must not change
// them under the writer, or the message would be sent as something else.
function patchFixed(old, fresh) {
  if (old.dataset.fixed !== "while-typing") return;
  old.dataset.latest = fresh.value;
  if (!typedIn(old.form)) old.value = fresh.value;
}

// Nodes stay where they are, so focus, selection, typing and the scroll position survive.
function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.matches("[data-fixed]")) return patchFixed(old, fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (!old.matches(UNTOUCHED)) patchChildren(old, fresh);
}

function patchChildren(old, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const kept = [];
  for (const node of [...old.childNodes]) {
    if (!node.id || wanted.has(node.id)) kept.push(node);
    else if (!stays(node)) node.remove();
  }
  let last = null;
  for (const node of [...fresh.childNodes]) {
    const at = kept.findIndex((each) => each.nodeName === node.nodeName && each.id === node.id);
    // Whatever is passed over is dropped, rather than moving what follows it, which would take its focus away.
    const passed = at < 0 ? [] : kept.slice(0, at);
    const reusable = at >= 0 && (node.id || !passed.some((each) => each.id));
    if (reusable) {
      passed.forEach((each) => each.remove());
      last = kept.splice(0, at + 1).pop();
      patch(last, node);
    } else {
      old.insertBefore(node, last ? last.nextSibling : old.firstChild);
      last = node;
    }
  }
  kept.forEach((node) => node.remove());
}

function show(page) {
  const root = document.documentElement;
  const following = scrollY > 0 && scrollY + innerHeight >= root.scrollHeight - 4;
  for (const id of ["sections", "main"]) patch(document.getElementById(id), page.getElementById(id));
  document.title = page.title;
  const news = document.getElementById("news");
  if (news.textContent !== main.dataset.news) news.textContent = main.dataset.news;
  if (following && main.hasAttribute("data-follow")) scrollTo(scrollX, root.scrollHeight);
}

async function follow() {
  const connection = document.getElementById("connection");
  while (main.dataset.live) {
    await pause(Number(main.dataset.every));
    // A browser allows few connections to one host, so tabs that nobody is looking at must not hold them.
    if (document.hidden) continue;
    try {
      const response = await fetch(main.dataset.live);
      const page = response.status === 200 ? await parsed(response) : null;
      // If somebody else has signed in at this browser, their forms must not appear under this person's name.
      const ended = page ? page.body.dataset.viewer !== document.body.dataset.viewer : response.status === 401;
      document.getElementById("signed-out").hidden = !ended;
      if (ended) {
        connection.textContent = "";
        await pause(3000);
        continue;
      }
      if (response.status === 404) {
        connection.textContent = "This page has stopped updating. Reload it to go on.";
        return;
      }
      if (!response.ok) throw new Error(response.statusText);
      if (page) show(page);
      connection.textContent = "";
    } catch {
      connection.textContent = "The gateway is not answering. Trying again.";
      await pause(2000);
    }
  }
}

async function load(slots) {
  for (let slot; (slot = slots.shift()); ) {
    const response = await fetch(slot.dataset.load).catch(() => null);
    if (!response?.ok) continue;
    const page = await parsed(response);
    for (const old of [slot, ...document.querySelectorAll(`[data-with="${slot.id}"]`)]) {
      const fresh = page.getElementById(old.id);
      if (fresh) patch(old, fresh);
      else old.remove();
    }
  }
}

// A slot keeps its `data-load` for as long as its remote is down or its file is broken, and so is asked about again.
async function checkSlots() {
  for (; ; await pause(5000)) {
    const slots = [...document.querySelectorAll("[data-load]")];
    // Three at a time, which leaves connections free for the next page while remotes are slow.
    if (!document.hidden) await Promise.all([load(slots), load(slots), load(slots)]);
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const source = document.getElementById(target.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    target.textContent = "Copied";
  } catch {
    // There is no clipboard over plain HTTP.
    getSelection().selectAllChildren(source);
    target.textContent = "Selected";
  }
  await pause(1500);
  target.textContent = "Copy";
});

document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("[data-quick]")) {
    target.form.querySelector("button.primary").click();
  }
});

// A note is kept in this tab until it is sent, so that a reload or a decision on another request does not lose it.
const noteKey = (form) => `note ${document.body.dataset.viewer} ${form.dataset.notes}`;

document.addEventListener("input", ({ target }) => {
  const { form } = target;
  if (target.name === "note") sessionStorage.setItem(noteKey(form), target.value);
  const latest = form?.querySelector("[data-latest]");
  if (latest && !typedIn(form)) latest.value = latest.dataset.latest;
});

document.addEventListener("submit", ({ target }) => {
  if (target.id === "sign-out") sessionStorage.clear();
  else if (target.dataset.notes) sessionStorage.removeItem(noteKey(target));
});

const main = document.getElementById("main");
for (const button of document.querySelectorAll("[data-copy]")) button.hidden = false;
checkSlots();
follow();
for (const form of document.querySelectorAll("[data-notes]")) form.note.value ||= sessionStorage.getItem(noteKey(form)) ?? "";
