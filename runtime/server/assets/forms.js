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
 * @param {HeadersInit} headers
 */
function put(collection, fields, body, headers = {}) {
  return send(`/v1/${collection}/${encodeURIComponent(text(fields, "name"))}`, { method: "PUT", headers, body });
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
    const { name, not_applied: differences } = await (await put("topics", fields, JSON.stringify(topic))).json();
    return `Registered the topic ${name}.${differences ? ` Kafka already had it, and its ${differences.join("; ")}.` : ""}`;
  },

  async window(fields) {
    const given = ["every", "offset", "time_zone"].map((name) => [name, text(fields, name) || undefined]);
    const definition = { [text(fields, "kind")]: text(fields, "size"), ...Object.fromEntries(given) };
    await put("windows", fields, JSON.stringify(definition), { "If-None-Match": "*" });
    return `Registered the window ${text(fields, "name")}.`;
  },

  async token(fields) {
    const lists = ["pipelines", "topics", "read_topics", "secrets"].map((name) => [name, text(fields, name).match(/[^\s,]+/g) ?? []]);
    const scope = Object.fromEntries(text(fields, "access") ? [...lists, [text(fields, "access"), true]] : lists);
    const reply = await put("tokens", fields, JSON.stringify({ scope, expires: text(fields, "expires") || null }));
    const { name, token } = await reply.json();
    find("#made pre", HTMLElement).textContent = token;
    find("#made", HTMLElement).hidden = false;
    return `Made the token ${name}.`;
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
  for (const label of form.querySelectorAll("label")) {
    if (!label.dataset.kinds) continue;
    label.hidden = !label.dataset.kinds.split(" ").includes(find("[name=kind]", HTMLSelectElement, form).value);
    label.control?.toggleAttribute("disabled", label.hidden);
  }
  const file = changed instanceof HTMLInputElement && changed.files?.[0];
  // A name that was meant for the file before would replace the wrong module.
  if (file) {
    const name = find("[name=name]", HTMLInputElement, form);
    if (form.dataset.hadFile || !name.value) name.value = file.name.replace(/\.wasm$/, "");
    form.dataset.hadFile = "true";
  }
}

/**
 * Clears what has been sent, and leaves what was typed meanwhile.
 * @param {HTMLFormElement} form
 * @param {FormData} sent
 */
function clear(form, sent) {
  const typed = [...form.querySelectorAll("input:not([type=file]), textarea")].flatMap((field) => {
    if (!(field instanceof HTMLInputElement || field instanceof HTMLTextAreaElement)) return [];
    const before = String(sent.get(field.name) ?? "");
    const isAdded = field instanceof HTMLTextAreaElement && field.value.startsWith(before);
    return field.value === before ? [] : [{ field, value: isAdded ? field.value.slice(before.length).trimStart() : field.value }];
  });
  form.reset();
  delete form.dataset.hadFile;
  for (const { field, value } of typed) field.value = value;
  follow(form, null);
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
      const fields = new FormData(form);
      announce(await submit(fields));
      clear(form, fields);
      await refresh();
    } catch (error) {
      problem.replaceChildren(explain(error));
    }
  });
});
