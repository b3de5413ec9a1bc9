// A live tail of one source or step, from the API's server-sent events.

import { find, make } from "./dom.js";
import { isHeld } from "./live.js";

const ROWS = 100;
const CELL_CHARACTERS = 2000;
const DRAW_EVERY_MS = 250;
const RETRY_MS = 3000;

const step = find("#tail-step", HTMLSelectElement);
const filter = find("#tail-filter", HTMLInputElement);
const hold = find("#tail-hold", HTMLButtonElement);
const notices = find("#tail-notices", HTMLElement);
const table = find("#tail-rows", HTMLElement);
const body = find("tbody", HTMLElement, table);
const empty = find("#tail-empty", HTMLElement);
const counts = find("#tail-counts", HTMLElement);
const url = find("#tail", HTMLElement).dataset.url;

/**
 * @typedef {object} Line a line of the `records` format
 * @property {unknown} key
 * @property {number} [time]
 * @property {unknown} [value]
 * @property {string} [text]
 * @property {string} [base64]
 * @property {{start: number, end: number}} [window]
 */

/** @type {EventSource | undefined} */
let source;
/** The cells of the records that are not yet drawn, oldest first. @type {string[][]} */
let waiting = [];
let [seen, dropped, retry] = [0, 0, 0];
let isOnHold = false;

/** @param {number} millis */
function instant(millis) {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? `${millis} ms` : date.toISOString().replace("T", " ").replace(/(\.000)?Z$/, "");
}

/**
 * The end's date is left out if it is the start's.
 * @param {{start: number, end: number}} window
 */
function period({ start, end }) {
  const [from, to] = [instant(start), instant(end)];
  const date = `${from.split(" ")[0]} `;
  return `${from} – ${to.startsWith(date) ? to.slice(date.length) : to}`;
}

/**
 * Keeps the payload's numbers as they were written: a float would round a large id.
 * @param {string} data
 * @returns {Line}
 */
function parse(data) {
  const { rawJSON } = /** @type {{rawJSON?: (text: string) => unknown}} */ (JSON);
  /** @type {(key: string, value: unknown, context?: {source: string}) => unknown} */
  const exact = (_, value, context) =>
    typeof value === "number" && rawJSON && context ? rawJSON(context.source) : value;
  return { ...JSON.parse(data), value: JSON.parse(data, exact).value };
}

/** @param {Line} line */
function cells({ key, time, value, text, base64, window }) {
  return [
    window ? period(window) : time === undefined ? "–" : instant(time),
    typeof key === "string" ? key : key === null ? "–" : JSON.stringify(key),
    text ?? JSON.stringify(base64 === undefined ? value : { base64 }),
  ];
}

/** @param {string} cell */
function cut(cell) {
  return cell.length > CELL_CHARACTERS ? `${cell.slice(0, CELL_CHARACTERS)}…` : cell;
}

function draw() {
  if (seen > 0) {
    const left = dropped > 0 ? ` ${dropped.toLocaleString("en")} were left out, so as not to slow the pipeline.` : "";
    const words = `Newest first, of ${seen.toLocaleString("en")} seen.${left}`;
    if (counts.textContent !== words) counts.textContent = words;
  }
  if (isOnHold || isHeld()) return;
  for (const [when = "", key = "", payload = ""] of waiting.splice(0)) {
    // JSON has few spaces, and would otherwise wrap in the middle of a number.
    const pieces = payload.split(/(?<=,)/).flatMap((piece) => [piece, make("wbr", "")]);
    body.prepend(make("tr", "", make("td", "when", when), make("td", "text", key), make("td", "payload", ...pieces)));
  }
  while (body.children.length > ROWS) body.lastElementChild?.remove();
  table.hidden = body.children.length === 0;
  empty.hidden = !table.hidden;
}

function clear() {
  waiting = [];
  body.replaceChildren();
  draw();
}

/** @param {string} words */
function notify(words) {
  notices.replaceChildren(make("div", "alert warning", words));
}

/** @param {string} words */
function interrupt(words) {
  source?.close();
  notify(`${words} Trying again…`);
  retry = setTimeout(listen, RETRY_MS);
}

/** A browser allows a site few connections, so a tab that is out of sight gives up its own. */
function listen() {
  clearTimeout(retry);
  source?.close();
  if (document.hidden) return;
  source = new EventSource(`${url}${step.value}`);
  source.addEventListener("ready", () => {
    notices.replaceChildren();
    empty.replaceChildren(
      make("p", "working", make("strong", "", `Listening to ${step.value}`)),
      make("p", "", "Records appear here as they pass. A window gives its result when it closes."),
    );
  });
  source.addEventListener("record", ({ data }) => {
    seen++;
    const row = cells(parse(data));
    if (row.some((cell) => cell.includes(filter.value))) waiting.push(row.map(cut));
    if (waiting.length > ROWS) waiting.shift();
  });
  source.addEventListener("dropped", ({ data }) => (dropped += JSON.parse(data).dropped));
  source.addEventListener("notice", ({ data }) => notify(JSON.parse(data).message));
  source.addEventListener("end", ({ data }) => interrupt(`The tail has ended: ${JSON.parse(data).message}.`));
  source.addEventListener("error", () => interrupt("The tail cannot be reached."));
}

step.addEventListener("change", () => {
  history.replaceState(null, "", `?step=${step.value}`);
  [seen, dropped] = [0, 0];
  counts.textContent = "Nothing seen yet.";
  clear();
  listen();
});
filter.addEventListener("input", clear);
hold.addEventListener("click", () => {
  isOnHold = !isOnHold;
  hold.textContent = isOnHold ? "Follow" : "Hold";
});
document.addEventListener("visibilitychange", listen);
setInterval(draw, DRAW_EVERY_MS);
listen();
