// The forms that register things. Each turns its fields into one call to the REST API.

import { find, whileBusy } from "./dom.js";
import { refresh } from "./live.js";
import { explain, send } from "./requests.js";
import { announce } from "./toast.js";

/**
 * @param {FormData} fields
 * @param {string} name
 */
function text(fields, name) {
  return String(fields.get(name) ?? "").trim();
}

/**
 * @param {string} collection
 * @param {FormData} fields
 * @param {BodyInit | null} body
 */
function put(collection, fields, body) {
  return send(`/v1/${collection}/${encodeURIComponent(text(fields, "name"))}`, { method: "PUT", body });
}

/**
 * By a form's `data-form`. Each resolves to the words for its success.
 * @type {Record<string, (fields: FormData) => Promise<string>>}
 */
const SUBMIT = {
  async module(fields) {
    const reply = await put("modules", fields, fields.get("file"));
    const { name, version } = await reply.json();
    return reply.status === 201
      ? `Uploaded ${name}@${version}. A pipeline takes it up when it is next deployed.`
      : `${name}@${version} already has these bytes.`;
  },

  async topic(fields) {
    const given = ["partitions", "replication"].filter((name) => text(fields, name));
    const topic = Object.fromEntries(given.map((name) => [name, Number(text(fields, name))]));
    await put("topics", fields, JSON.stringify(topic));
    return `Registered the topic ${text(fields, "name")}.`;
  },

  async window(fields) {
    const every = text(fields, "every") || undefined;
    const definition = { [text(fields, "kind")]: text(fields, "size"), every };
    await put("windows", fields, JSON.stringify(definition));
    return `Registered the window ${text(fields, "name")}.`;
  },

  async records(fields) {
    const url = `/v1/topics/${encodeURIComponent(text(fields, "topic"))}/records`;
    const reply = await send(url, { method: "POST", body: fields.get("records") });
    const { written } = await reply.json();
    return written === 1 ? "Wrote 1 record." : `Wrote ${written} records.`;
  },
};

/**
 * Fills in what follows from other fields.
 * @param {HTMLFormElement} form
 * @param {EventTarget | null} changed
 */
function follow(form, changed) {
  if (form.dataset.form === "window") {
    const isHopping = find("[name=kind]", HTMLSelectElement, form).value === "hopping";
    const every = find("[name=every]", HTMLInputElement, form);
    every.disabled = !isHopping;
    every.closest("label")?.toggleAttribute("hidden", !isHopping);
  }
  const file = changed instanceof HTMLInputElement && changed.files?.[0];
  if (file) find("[name=name]", HTMLInputElement, form).value ||= file.name.replace(/\.wasm$/, "");
}

document.addEventListener("change", ({ target }) => {
  const form = target instanceof Element && target.closest("form");
  if (form) follow(form, target);
  if (form && "instant" in form.dataset && target instanceof HTMLSelectElement) form.requestSubmit();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement)) return;
  const submit = SUBMIT[form.dataset.form ?? ""];
  if (!submit) return;
  event.preventDefault();
  const problem = find("[role=alert]", HTMLElement, form);
  whileBusy(find("button", HTMLButtonElement, form), async () => {
    problem.replaceChildren();
    try {
      announce(await submit(new FormData(form)));
      form.reset();
      follow(form, null);
      await refresh();
    } catch (error) {
      problem.replaceChildren(explain(error));
    }
  });
});
