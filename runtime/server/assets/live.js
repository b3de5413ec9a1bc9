// Keeps a page current: fetches it again and patches what differs. Nodes that stay are never
// replaced or moved, so focus and scroll positions stay too.

const REFRESH_MS = 1000;
const PATIENCE_MS = 8000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const toggle = /** @type {HTMLElement} */ (document.getElementById("live"));
const offline = /** @type {HTMLElement} */ (document.getElementById("offline"));
let isPaused = false;

/**
 * Nodes of one identity are patched into each other. An `id` tells siblings of one tag apart.
 * @param {Node} node
 */
function identity(node) {
  return node instanceof Element ? `${node.tagName}#${node.id}` : node.nodeName;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchAttributes(shown, fresh) {
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  patchAttributes(shown, fresh);
  const unmatched = [...shown.childNodes];
  for (const child of [...fresh.childNodes]) {
    const index = unmatched.findIndex((old) => identity(old) === identity(child));
    const passed = unmatched.splice(0, index + 1);
    const match = passed.pop();
    for (const gone of passed) gone.remove();
    if (match) patch(match, child);
    else shown.insertBefore(child, unmatched[0] ?? null);
  }
  for (const gone of unmatched) gone.remove();
}

/** Text that someone is selecting must not change under them. */
function isSelecting() {
  const selection = document.getSelection();
  return selection?.type === "Range" && main.contains(selection.anchorNode);
}

/** Error pages are pages too, so the reply's status does not matter. */
async function fetchPage() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  return new DOMParser().parseFromString(await reply.text(), "text/html");
}

function showMode() {
  const isHeld = isPaused || isSelecting();
  const mode = isHeld ? "Paused" : offline.hidden ? "Live" : "Offline";
  toggle.textContent = mode;
  toggle.className = mode.toLowerCase();
}

async function refresh() {
  const page = await fetchPage().catch(() => null);
  const fresh = page?.querySelector("main");
  offline.hidden = Boolean(fresh);
  if (page && fresh && !isPaused && !isSelecting()) {
    patch(main, fresh);
    document.title = page.title;
  }
  showMode();
}

async function keepRefreshing() {
  if (!document.hidden && !isPaused) await refresh();
  setTimeout(keepRefreshing, REFRESH_MS);
}

toggle.addEventListener("click", () => {
  isPaused = !isPaused;
  showMode();
});
document.addEventListener("selectionchange", showMode);
toggle.hidden = false;
showMode();
setTimeout(keepRefreshing, REFRESH_MS);
