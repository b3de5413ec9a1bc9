// The pipeline editor: checks the text as it changes, and previews it on request. The button that
// deploys comes with the preview and goes with the next change, so only what was seen is deployed.

import { find, onClick, whileBusy } from "./dom.js";
import { explain, fetchPart } from "./requests.js";
import { draw, mark } from "./sheet.js";

const CHECK_AFTER_MS = 400;

const editor = find("#editor", HTMLElement);
const text = find("#text", HTMLTextAreaElement);
const lines = find("#lines", HTMLElement);
const checks = find("#checks", HTMLElement);
const start = find("#start-preview", HTMLButtonElement);
const preview = find("#preview", HTMLElement);

let saved = text.value;
/** Counts changes, so that an answer about an older text is ignored. */
let version = 0;
let isChecking = false;
let timer = 0;

/** @param {string} route */
function post(route) {
  const query = new URLSearchParams({ pipeline: editor.dataset.pipeline ?? "" });
  for (const field of editor.querySelectorAll("textarea")) {
    if (field.dataset.var) query.append("var", `${field.dataset.var}=${field.value}`);
  }
  return fetchPart(`/editor/${route}?${query}`, { body: text.value });
}

/** One at a time, since a check may have to compile a module. */
async function check() {
  if (isChecking) return;
  const checked = version;
  isChecking = true;
  const part = await post("check").catch((error) => [explain(error)]);
  isChecking = false;
  if (checked !== version) return check();
  checks.replaceChildren(...part);
  checks.classList.remove("stale");
  start.disabled = !checks.querySelector("[data-passed]");
  const mistakes = [...checks.querySelectorAll("li")].filter((item) => item.dataset.line).map(({ dataset }) => ({
    line: Number(dataset.line),
    message: dataset.message ?? "",
  }));
  mark(lines, mistakes);
}

async function showPreview() {
  const previewed = version;
  const part = await post("preview").catch((error) => [explain(error)]);
  if (previewed !== version) return;
  preview.replaceChildren(...part);
  preview.focus({ preventScroll: true });
  preview.scrollIntoView();
}

editor.addEventListener("input", () => {
  version++;
  draw(lines, text.value);
  preview.replaceChildren();
  checks.classList.add("stale");
  start.disabled = true;
  clearTimeout(timer);
  timer = setTimeout(check, CHECK_AFTER_MS);
});

editor.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) start.click();
});

start.addEventListener("click", () => whileBusy(start, showPreview));

onClick("[data-line]", ({ dataset }) => {
  const line = Math.max(Number(dataset.line), 1);
  const end = text.value.split("\n").slice(0, line).join("\n").length;
  text.focus({ preventScroll: true });
  text.setSelectionRange(end, end);
  lines.children[line - 1]?.scrollIntoView({ block: "center" });
});

document.addEventListener("performed", () => (saved = text.value));
addEventListener("beforeunload", (event) => {
  if (text.value !== saved) event.preventDefault();
});

draw(lines, text.value);
check();
