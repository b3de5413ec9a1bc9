// Buttons that call the node. The server describes each in `data-` attributes:
//
//   action       the method and address of a call to the REST API
//   body         selects the textarea whose text is sent
//   ask          a question to confirm first, with its `consequence` and the dialog's `fields`
//   name         what must be typed to confirm
//   done, then   the words for success, and the page to go to
//   show         instead of an action: the address of a part to put in `aria-controls`

import { find, onClick, whileBusy } from "./dom.js";
import { refresh } from "./live.js";
import { explain, fetchPart, send } from "./requests.js";
import { announce, announceAt, complain } from "./toast.js";

/**
 * @param {DOMStringMap} action
 * @param {FormData} fields each becomes a parameter, unless it is empty
 */
async function perform({ action = "", body, done = "Done.", then }, fields = new FormData()) {
  const [method, address = ""] = action.split(" ");
  const url = new URL(address, location.href);
  for (const [name, value] of fields) {
    if (value) url.searchParams.set(name, String(value).trim());
  }
  await send(url.href, { method, body: body && find(body, HTMLTextAreaElement).value });
  document.dispatchEvent(new Event("performed"));
  if (then) announceAt(done, then);
  else announce(done);
}

/** @param {HTMLElement} button */
function confirm(button) {
  // The page may be patched while the dialog is open. What was asked is what must be done.
  const action = { ...button.dataset };
  const dialog = find("#confirm", HTMLDialogElement);
  const form = find("form", HTMLFormElement, dialog);
  const problem = find("[role=alert]", HTMLElement, dialog);
  const proceed = find("#proceed", HTMLButtonElement);
  const typed = find("#typed-name", HTMLInputElement);

  // Its field called "reset" hides the method.
  HTMLFormElement.prototype.reset.call(form);
  problem.replaceChildren();
  find("#question", HTMLElement).textContent = action.ask ?? "";
  find("#consequence", HTMLElement).textContent = action.consequence ?? "";
  find("[data-field=name] code", HTMLElement).textContent = action.name ?? "";
  for (const label of form.querySelectorAll("label")) {
    label.hidden = !action.fields?.split(" ").includes(label.dataset.field ?? "");
    find("input", HTMLInputElement, label).disabled = label.hidden;
  }
  proceed.textContent = button.textContent;
  proceed.className = button.matches(".danger") ? "primary danger" : "primary";
  proceed.disabled = Boolean(action.name);

  typed.oninput = () => (proceed.disabled = typed.value.trim() !== action.name);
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
