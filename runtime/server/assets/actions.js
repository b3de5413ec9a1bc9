// Buttons that call the node. The server describes each in `data-` attributes:
//
//   action       the method and address of a call to the REST API
//   body         selects the textarea whose text is sent
//   ask          a question to confirm first, with its `consequence` and the dialog's `fields`
//   name         what must be typed to confirm anything that throws state away
//   if-match     the revision that the pipeline must still be at; with `if-new`, it must not exist
//   done, then   the words for success, and the page to go to
//   unchanged    the words for a success that left it at that revision
//   show         instead of an action: the address of a part to put in `aria-controls`

import { find, onClick, whileBusy } from "./dom.js";
import { refresh } from "./live.js";
import { explain, fetchPart, send } from "./requests.js";
import { announce, announceAt, complain } from "./toast.js";

/**
 * @param {DOMStringMap} action
 * @param {FormData} fields each becomes a parameter, unless it is empty
 */
async function perform({ action = "", body, ifMatch, ifNew, done = "Done.", unchanged, then }, fields = new FormData()) {
  const [method, address = ""] = action.split(" ");
  const url = new URL(address, location.href);
  for (const [name, value] of fields) {
    if (value) url.searchParams.set(name, String(value).trim());
  }
  const headers = new Headers();
  if (ifMatch) headers.set("If-Match", `"${ifMatch}"`);
  if (ifNew !== undefined) headers.set("If-None-Match", "*");
  const reply = await send(url.href, { method, headers, body: body && find(body, HTMLTextAreaElement).value }).catch((error) => {
    document.dispatchEvent(new Event("refused"));
    throw error;
  });
  document.dispatchEvent(new Event("performed"));
  const words = unchanged && String((await reply.json()).revision) === ifMatch ? unchanged : done;
  if (then) announceAt(words, then);
  else announce(words);
}

/**
 * Shows the fields that the action has. Some matter only once state is to be thrown away.
 * @param {HTMLFormElement} form
 * @param {DOMStringMap} action
 */
function showFields(form, action) {
  const input = (/** @type {string} */ field) => find(`[data-field=${field}] input`, HTMLInputElement, form);
  const fields = new Set(action.fields?.split(" "));
  if (fields.has("reset") && !input("reset").checked) fields.delete("force");
  if (input("reset").checked || input("drop_state").value.trim()) fields.add("name");
  for (const label of form.querySelectorAll("label")) {
    label.hidden = !fields.has(label.dataset.field ?? "");
    find("input", HTMLInputElement, label).disabled = label.hidden;
  }
  find("#proceed", HTMLButtonElement).disabled = fields.has("name") && input("name").value.trim() !== action.name;
}

/** @param {HTMLElement} button */
function confirm(button) {
  // The page may be patched while the dialog is open. What was asked is what must be done.
  const action = { ...button.dataset };
  const dialog = find("#confirm", HTMLDialogElement);
  const form = find("form", HTMLFormElement, dialog);
  const problem = find("[role=alert]", HTMLElement, dialog);
  const proceed = find("#proceed", HTMLButtonElement);

  // Its field called "reset" hides the method.
  HTMLFormElement.prototype.reset.call(form);
  problem.replaceChildren();
  find("#question", HTMLElement).textContent = action.ask ?? "";
  find("#consequence", HTMLElement).textContent = action.consequence ?? "";
  find("[data-field=name] code", HTMLElement).textContent = action.name ?? "";
  proceed.textContent = button.textContent;
  proceed.className = button.matches(".danger") ? "primary danger" : "primary";
  showFields(form, action);

  form.oninput = () => showFields(form, action);
  form.onsubmit = (event) => {
    event.preventDefault();
    whileBusy(proceed, async () => {
      try {
        await perform(action, new FormData(form));
        if (action.then) return;
        dialog.close();
        refresh();
      } catch (error) {
        if (dialog.open) problem.replaceChildren(explain(error));
        else complain(explain(error));
      }
    });
  };
  dialog.showModal();
}

onClick("#cancel", () => find("#confirm", HTMLDialogElement).close());

onClick("[data-action]", (button) => {
  if (button.dataset.ask) return confirm(button);
  return whileBusy(button, async () => {
    try {
      await perform(button.dataset);
      if (!button.dataset.then) await refresh();
    } catch (error) {
      complain(explain(error));
    }
  });
});

onClick("[data-show]", (button) =>
  whileBusy(button, async () => {
    const part = await fetchPart(button.dataset.show ?? "").catch((error) => [explain(error)]);
    document.getElementById(button.getAttribute("aria-controls") ?? "")?.replaceChildren(...part);
  }),
);
