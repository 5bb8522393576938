// Elements, and agents' text in them. Text only ever becomes text nodes: nothing here parses HTML or makes a link.

const $ = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// The second click of a double click is not a second decision.
function onPress(target, action) {
  target.addEventListener("click", (event) => event.detail <= 1 && action());
  return target;
}

function button(label, className, action) {
  return onPress(element("button", className, label), action);
}

// A screen reader announces a live region again whenever it is written to.
function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function say(target, text) {
  setText(target, text);
  target.hidden = !text;
}

function emphasised(line) {
  return line.split(/(`[^`\n]{1,300}`|\*\*[^*\n]{1,300}\*\*)/).map((piece, at) => {
    if (at % 2 === 0) return piece;
    return piece[0] === "`" ? element("code", "", piece.slice(1, -1)) : element("strong", "", piece.slice(2, -2));
  });
}

// The runs of lines that are of one kind, each as [tag, lines].
function blocksOf(text) {
  const blocks = [];
  let fenced = false;
  let open = null;
  for (const line of text.split(/\r?\n/)) {
    if (/^ {0,3}```[\w+#-]*\s*$/.test(line)) {
      fenced = !fenced;
      open = null;
    } else if (!fenced && !line.trim()) {
      open = null;
    } else {
      const tag = fenced ? "pre" : ({ "|": "table", ">": "blockquote" }[line[0]] ?? "p");
      if (open?.[0] !== tag) blocks.push((open = [tag, []]));
      open[1].push(tag === "blockquote" ? line.replace(/^> ?/, "") : line);
    }
  }
  return blocks;
}

function tableOf(lines) {
  const table = element("table");
  for (const [at, line] of lines.entries()) {
    if (at === 1) continue;
    const row = table.insertRow();
    for (const cell of line.trim().replace(/^\||\|$/g, "").split(/(?<!\\)\|/)) {
      row.append(withText(at ? "td" : "th", cell.trim()));
    }
  }
  return element("div", "table", table);
}

function withText(tag, text) {
  const made = element(tag);
  for (const piece of emphasised(text)) made.append(piece);
  return made;
}

function blockOf(tag, lines) {
  const text = lines.join("\n");
  if (tag === "pre") return element(tag, "", text);
  if (tag === "table") return /^[|:\s-]+$/.test(lines[1] ?? "") ? tableOf(lines) : withText("p", text);
  return withText(tag, text.replace(/^#{1,6} ([^*`\n]{1,300})$/gm, "**$1**"));
}

// The little of Markdown that makes a model's answer readable: code, tables, quotations, headings and bold.
function words(text, omitted = 0) {
  const shown = element("div", "words");
  for (const [tag, lines] of blocksOf(text)) shown.append(blockOf(tag, lines));
  if (omitted) shown.append(element("p", "aside", `${omitted.toLocaleString("en")} more characters are not shown.`));
  return shown;
}
