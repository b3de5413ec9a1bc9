// Calls to the node, and what to show when one is refused.

import { make } from "./dom.js";

class Refusal extends Error {
  /**
   * @param {string} message
   * @param {number} status 0 if there was no answer
   * @param {string[]} reasons
   */
  constructor(message, status, reasons = []) {
    super(message);
    this.status = status;
    this.reasons = reasons;
  }
}

/**
 * @typedef {object} Problem
 * @property {string} [detail]
 * @property {{line: number, message: string}[]} [errors]
 * @property {string[]} [conflicts]
 * @property {string[]} [drop_state]
 * @property {string[]} [gone]
 */

/**
 * Some details tell of flags and headers, where the page has a control.
 * @param {Problem} problem
 * @param {number} status
 */
function inOwnWords({ detail, errors, conflicts, drop_state: steps, gone }, status) {
  if (status === 401) return new Refusal("Your sign-in has lapsed.", status);
  if (steps) return new Refusal(`This needs the state of ${steps.join(", ")} to be thrown away.`, status, conflicts);
  if (conflicts) return new Refusal("This cannot be done without clearing the state.", status, conflicts);
  if (gone) return new Refusal("Some input is gone from Kafka, so results would lack it. Tick the box to go on even so.", status, gone);
  const reasons = errors?.map(({ line, message }) => `Line ${line}: ${message}`);
  return new Refusal(detail ?? `The node answered ${status}.`, status, reasons);
}

/**
 * Rejects with the reply's problem details, unless it is a success.
 * @param {string} url
 * @param {RequestInit} request
 */
export async function send(url, request) {
  const reply = await fetch(url, request).catch(() => {
    throw new Refusal("The node did not answer. Check that it is running.", 0);
  });
  if (reply.ok) return reply;
  throw inOwnWords(await reply.json().catch(() => ({})), reply.status);
}

/**
 * Whether the same request may succeed later: once the node is back, or after a sign-in.
 * @param {unknown} error
 */
export function mayPass(error) {
  return error instanceof Refusal && ([0, 401, 429].includes(error.status) || error.status >= 500);
}

/**
 * A part of a page, which the node has rendered and escaped.
 * @param {string} url
 * @param {RequestInit} request
 */
export async function fetchPart(url, request = {}) {
  const reply = await send(url, { method: "POST", ...request });
  return [...new DOMParser().parseFromString(await reply.text(), "text/html").body.childNodes];
}

/** @param {unknown} error */
export function explain(error) {
  const message = error instanceof Error ? error.message : String(error);
  const sentence = message.charAt(0).toUpperCase() + message.slice(1);
  const alert = make("div", "alert failed", make("p", "", sentence));
  if (error instanceof Refusal && error.reasons.length > 0) {
    alert.append(make("ul", "", ...error.reasons.map((reason) => make("li", "", reason))));
  }
  if (error instanceof Refusal && error.status === 401) {
    const link = make("a", "sign-in", "Sign in again");
    link.setAttribute("href", `/sign-in?${new URLSearchParams({ next: location.pathname + location.search })}`);
    alert.append(make("p", "", link));
  }
  return alert;
}
