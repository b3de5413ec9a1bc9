// The pipeline editor: checks the text as it changes, and previews it on request. The button that
// deploys comes with the preview and goes with the next change, so only what was seen is deployed.

import { find, onClick, whileBusy } from "./dom.js";
import { discard, isChanged, restore, save } from "./draft.js";
import { explain, fetchPart, mayPass } from "./requests.js";
import { draw, mark } from "./sheet.js";

const CHECK_AFTER_MS = 400;
const RETRY_MS = 2000;

const editor = find("#editor", HTMLElement);
const text = find("#text", HTMLTextAreaElement);
const lines = find("#lines", HTMLElement);
const checks = find("#checks", HTMLElement);
const start = find("#start-preview", HTMLButtonElement);
const preview = find("#preview", HTMLElement);

let isLeaving = false;
/** Counts changes, so that an answer about an older text is ignored. */
let version = 0;
let isChecking = false;
let timer = 0;

/** @param {string} route */
function post(route) {
  const query = new URLSearchParams({ pipeline: editor.dataset.pipeline ?? "", base: editor.dataset.revision ?? "" });
  for (const field of editor.querySelectorAll("textarea")) {
    if (field.dataset.var) query.append("var", `${field.dataset.var}=${field.value}`);
  }
  return fetchPart(`/editor/${route}?${query}`, { body: text.value });
}

/** @param {number} delay */
function checkAfter(delay) {
  clearTimeout(timer);
  timer = setTimeout(check, delay);
}

/** One at a time, since a check may have to compile a module. */
async function check() {
  if (isChecking) return;
  const checked = version;
  isChecking = true;
  const part = await post("check").catch((error) => {
    if (mayPass(error)) checkAfter(RETRY_MS);
    return [explain(error)];
  });
  isChecking = false;
  if (checked !== version) return check();
  // The same refusal again must not take the focus from its link.
  const isSame = part.length === checks.childNodes.length && part.every((it, index) => it.isEqualNode(checks.childNodes[index] ?? null));
  if (!isSame) checks.replaceChildren(...part);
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
  const part = await post("preview").catch((error) => {
    checkAfter(0);
    return [explain(error)];
  });
  if (previewed !== version) return;
  preview.replaceChildren(...part);
  preview.focus({ preventScroll: true });
  preview.scrollIntoView();
}

function takeChange() {
  version++;
  draw(lines, text.value);
  document.querySelector("#base")?.replaceChildren(editor.dataset.revision ?? "");
  preview.replaceChildren();
  checks.classList.add("stale");
  start.disabled = true;
  checkAfter(CHECK_AFTER_MS);
  save(editor);
}

function leave() {
  isLeaving = true;
  discard(editor);
}

editor.addEventListener("input", takeChange);

onClick("#rebase", ({ dataset }) => {
  editor.dataset.revision = dataset.revision;
  takeChange();
});

onClick(".discard", () => {
  leave();
  location.reload();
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

document.addEventListener("performed", leave);
// Someone else's deployment may be why, and the checks then show it.
document.addEventListener("refused", () => checkAfter(0));
// Closing the tab does lose the draft.
addEventListener("beforeunload", (event) => {
  if (isChanged(editor) && !isLeaving) event.preventDefault();
});
// Back may bring the page out of the browser's memory, with the revision that it had then.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

find("#draft", HTMLElement).hidden = !restore(editor);
takeChange();
