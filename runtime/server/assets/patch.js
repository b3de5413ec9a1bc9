// Makes one tree like another. Nodes that stay are never replaced or moved, so focus and scroll
// positions stay too.

/** These are the reader's doing, not the server's. */
const KEPT_ATTRIBUTES = ["open", "aria-busy"];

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
    if (!fresh.hasAttribute(name) && !KEPT_ATTRIBUTES.includes(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value && !KEPT_ATTRIBUTES.includes(name)) {
      shown.setAttribute(name, value);
    }
  }
}

/**
 * Newer entries must not push out of a list the one that the reader has opened.
 * @param {ChildNode} node
 */
function removeUnlessOpen(node) {
  if (!(node instanceof Element && node.matches("[data-holds][open]"))) node.remove();
}

/**
 * An element marked `data-keep` belongs to the reader or to a script, and is left as it is.
 * @param {Node} shown
 * @param {Node} fresh
 */
export function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  if (shown.hasAttribute("data-keep") && fresh.hasAttribute("data-keep")) return;
  patchAttributes(shown, fresh);
  const unmatched = [...shown.childNodes];
  for (const child of [...fresh.childNodes]) {
    const index = unmatched.findIndex((old) => identity(old) === identity(child));
    const passed = unmatched.splice(0, index + 1);
    const match = passed.pop();
    for (const gone of passed) removeUnlessOpen(gone);
    if (match) patch(match, child);
    else shown.insertBefore(child, unmatched[0] ?? null);
  }
  for (const gone of unmatched) removeUnlessOpen(gone);
}
