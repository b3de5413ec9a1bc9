// Keeps a page current: fetches it again as often as it asks, and patches what differs.

import { find } from "./dom.js";
import { patch } from "./patch.js";

const PATIENCE_MS = 15000;
/** A tab that is out of sight is fetched too, for its title. */
const HIDDEN_DELAY_MS = 5000;

const main = find("main", HTMLElement);
const toggle = find("#live", HTMLElement);
const offline = find("#offline", HTMLElement);
let isPaused = false;
let latestRequest = 0;
let timer = 0;

/** Text that someone is selecting must not change under them. */
function isSelecting() {
  const selection = document.getSelection();
  return selection?.type === "Range" && !selection.isCollapsed && main.contains(selection.anchorNode);
}

export function isHeld() {
  return isPaused || isSelecting();
}

function letGo() {
  isPaused = false;
  document.getSelection()?.removeAllRanges();
}

/** Error pages are pages too, so the reply's status does not matter. */
async function fetchPage() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  // The sign-in has lapsed.
  if (reply.redirected) location.assign(reply.url);
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function showMode() {
  const unlessOffline = isHeld() ? "Held" : main.querySelector("#outage") ? "Outage" : "Live";
  const mode = offline.hidden ? unlessOffline : "Offline";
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
  else if (page && fresh) {
    document.title = page.title;
    if (isWanted()) patch(main, fresh);
  }
  showMode();
}

function refreshLater() {
  const delay = Number(main.dataset.refresh);
  toggle.hidden = !delay;
  if (!delay) return;
  clearTimeout(timer);
  timer = setTimeout(async () => {
    await refresh(() => !isHeld());
    refreshLater();
  }, document.hidden ? HIDDEN_DELAY_MS : delay);
}

toggle.addEventListener("click", () => {
  if (isHeld()) letGo();
  else isPaused = true;
  showMode();
});
// Whoever acts must see what comes of it.
document.addEventListener("performed", letGo);
document.addEventListener("selectionchange", showMode);
document.addEventListener("visibilitychange", refreshLater);
showMode();
refreshLater();

const tab = document.querySelector(".tabs [aria-current]");
tab?.parentElement?.scrollTo(tab.getBoundingClientRect().left - innerWidth / 3, 0);
