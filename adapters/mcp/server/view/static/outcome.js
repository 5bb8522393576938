// How a task ended, and its files. They are read only when asked for, and saved by the host.

const ENDINGS = {
  truncated: "Cut short",
  max_turns: "Used all its turns",
  stalled: "Stalled",
  cost_cap: "Reached its cost cap",
  budget: "Out of budget",
  run_limit: "Reached a limit",
  guard: "Stopped by a guard",
  denied: "Not allowed",
  refusal: "The model refused",
  error: "Hit an error",
  canceled: "Canceled",
};
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const EXTENSIONS = { "text/markdown": ".md", "text/plain": ".txt", "application/json": ".json" };
const LARGEST_PREVIEW = 600_000;

function showOutcome(task, outcome) {
  const section = $("outcome");
  section.dataset.tone = STATES[task.state][1];
  section.replaceChildren(element("h2", "", ENDINGS[task.stop_reason] ?? "Result"));
  if (task.note && task.note !== outcome.text) section.append(words(task.note));
  if (outcome.text) section.append(words(outcome.text, outcome.omitted));
  section.append(...outcome.files.map(fileRow));
  if (outcome.unlisted) section.append(element("p", "aside", `${outcome.unlisted} more files are not listed here.`));
  section.hidden = false;
  // A long result is read from its start.
  if (transcript.following) {
    transcript.following = false;
    $("scroller").scrollTop += section.getBoundingClientRect().top - $("scroller").getBoundingClientRect().top;
  }
}

function sizeOf(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function fileRow(file) {
  // An agent chose the address, so it is shown and not opened.
  const about = element("span", file.uri ? "label" : "label copy", file.uri ? sizeOf(file.bytes) : file.url);
  const row = element("div", "row", element("span", "", element("bdi", "", file.name), " ", about));
  const preview = element("div", "preview");
  preview.hidden = true;
  if (file.uri && host.capabilities.serverResources) {
    const readable = PICTURES.includes(file.media_type) || /^text\/|json|xml|yaml/.test(file.media_type);
    if (readable && file.bytes <= LARGEST_PREVIEW) row.append(fileButton("Show", file, preview, togglePreview));
    if (host.capabilities.downloadFile) row.append(fileButton("Save", file, preview, save));
  }
  return element("div", "file", row, preview);
}

function fileButton(label, file, preview, action) {
  const made = button(label, "quiet", async () => {
    if (made.ariaDisabled) return;
    made.ariaDisabled = "true";
    try {
      await action(file, preview, made);
    } catch (error) {
      preview.replaceChildren(element("p", "problem", `It could not be read. ${error.message}`));
      preview.hidden = false;
    }
    made.ariaDisabled = null;
  });
  made.ariaLabel = `${label} ${file.name}`;
  return made;
}

async function read(file) {
  const { contents } = await request("resources/read", { uri: file.uri }, AbortSignal.timeout(TOOL_TIMEOUT));
  return contents[0];
}

function previewOf(file, { text, blob }) {
  if (text !== undefined) return file.media_type === "text/markdown" ? words(text) : element("pre", "", text);
  if (!PICTURES.includes(file.media_type)) return element("p", "aside", "It is not text.");
  return Object.assign(element("img"), { src: `data:${file.media_type};base64,${blob}`, alt: file.name });
}

async function togglePreview(file, preview, toggle) {
  const opening = toggle.textContent === "Show";
  if (opening) preview.replaceChildren(previewOf(file, await read(file)));
  preview.hidden = !opening;
  toggle.textContent = opening ? "Hide" : "Show";
  toggle.ariaLabel = `${toggle.textContent} ${file.name}`;
}

// A host names the download after the end of its URI.
async function save(file) {
  const plain = file.name.replace(/[\\/:\p{C}]/gu, "_").replace(/^\.+/, "_");
  const name = plain.includes(".") ? plain : plain + (EXTENSIONS[file.media_type] ?? "");
  const resource = { ...(await read(file)), uri: `file:///${encodeURIComponent(name)}` };
  await askHost("ui/download-file", { contents: [{ type: "resource", resource }] });
}
