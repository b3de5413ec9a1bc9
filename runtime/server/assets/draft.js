// The editor's unsent changes. They belong to their tab, so two editors never share a draft, and
// they outlast a reload, Back, a sign-in and a restart of the node.

/**
 * @typedef {object} Draft
 * @property {string} base the revision that it began from
 * @property {[string, string][]} fields the text of each, by its variable's name; the file has none
 */

/** @param {HTMLElement} editor */
function key(editor) {
  return `draft ${editor.dataset.pipeline ?? ""}`;
}

/** @param {HTMLElement} editor */
export function isChanged(editor) {
  return [...editor.querySelectorAll("textarea")].some((field) => field.value !== field.defaultValue);
}

/** @param {HTMLElement} editor */
export function discard(editor) {
  sessionStorage.removeItem(key(editor));
}

/** @param {HTMLElement} editor */
export function save(editor) {
  if (!isChanged(editor)) return discard(editor);
  const fields = [...editor.querySelectorAll("textarea")].map((field) => [field.dataset.var ?? "", field.value]);
  sessionStorage.setItem(key(editor), JSON.stringify({ base: editor.dataset.revision ?? "", fields }));
}

/**
 * Whether there was one.
 * @param {HTMLElement} editor
 */
export function restore(editor) {
  /** @type {Draft | null} */
  const draft = JSON.parse(sessionStorage.getItem(key(editor)) ?? "null");
  if (!draft) return false;
  const texts = new Map(draft.fields);
  for (const field of editor.querySelectorAll("textarea")) field.value = texts.get(field.dataset.var ?? "") ?? field.value;
  // Someone may have deployed this very text meanwhile.
  if (isChanged(editor)) editor.dataset.revision = draft.base;
  return isChanged(editor);
}
