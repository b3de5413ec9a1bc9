// Keeps a page current: fetches it again as often as it asks, and patches what differs.

import { find } from "./dom.js";
import { patch } from "./patch.js";

const PATIENCE_MS = 15000;

const main = find("main", HTMLElement);
const toggle = find("#live", HTMLElement);
const offline = find("#offline", HTMLElement);
let isPaused = false;
let latestRequest = 0;

/** Text that someone is selecting must not change under them. */
function isSelecting() {
  const selection = document.getSelection();
  return selection?.type === "Range" && !selection.isCollapsed && main.contains(selection.anchorNode);
}

/** Nor may newer entries push out of a list the one that they have opened. */
export function isHeld() {
  return isPaused || isSelecting() || main.querySelector("[data-holds][open]") !== null;
}

/** Error pages are pages too, so the reply's status does not matter. */
async function fetchPage() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // The sign-in has lapsed.
  if (reply.redirected) location.assign(reply.url);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function showMode() {
  const mode = isHeld() ? "Held" : offline.hidden ? "Live" : "Offline";
  toggle.textContent = mode;
  toggle.className = `quiet ${mode.toLowerCase()}`;
}

/** @param {() => boolean} isWanted asked once the page has arrived */
export async function refresh(isWanted = () => true) {
  const request = ++latestRequest;
  const page = await fetchPage().catch(() => null);
  // An older page must not undo a newer one.
  if (request !== latestRequest) return;
  const fresh = page?.querySelector("main");
  offline.hidden = Boolean(fresh);
  if (fresh && fresh.dataset.script !== main.dataset.script) location.reload();
  else if (page && fresh && isWanted()) {
    patch(main, fresh);
    document.title = page.title;
  }
  showMode();
}

function refreshLater() {
  const delay = Number(main.dataset.refresh);
  toggle.hidden = !delay;
  if (!delay) return;
  setTimeout(async () => {
    const isInSight = !document.hidden && !document.querySelector("dialog[open]");
    if (isInSight && !isHeld()) await refresh(() => !isHeld());
    refreshLater();
  }, delay);
}

toggle.addEventListener("click", () => {
  isPaused = !isHeld();
  if (!isPaused) {
    document.getSelection()?.removeAllRanges();
    for (const entry of main.querySelectorAll("[data-holds]")) entry.removeAttribute("open");
  }
  showMode();
});
document.addEventListener("selectionchange", showMode);
document.addEventListener("toggle", showMode, { capture: true });
showMode();
refreshLater();

const tab = document.querySelector(".tabs [aria-current]");
tab?.parentElement?.scrollTo(tab.getBoundingClientRect().left - innerWidth / 3, 0);
