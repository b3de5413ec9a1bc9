// Calls to the node, and what to show when one is refused.

import { make } from "./dom.js";

class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string[]} reasons
   */
  constructor(message, reasons = []) {
    super(message);
    this.reasons = reasons;
  }
}

/**
 * Rejects with the reply's problem details, unless it is a success.
 * @param {string} url
 * @param {RequestInit} request
 */
export async function send(url, request) {
  const reply = await fetch(url, request).catch(() => {
    throw new Refusal("The node did not answer. Check that it is running, and try again.");
  });
  if (reply.ok) return reply;
  /** @type {{detail?: string, errors?: {line: number, message: string}[], conflicts?: string[]}} */
  const problem = await reply.json().catch(() => ({}));
  // Its detail tells of flags, where the page has a control.
  if (problem.conflicts) throw new Refusal("This cannot be done without clearing the state.", problem.conflicts);
  const reasons = problem.errors?.map(({ line, message }) => `Line ${line}: ${message}`);
  throw new Refusal(problem.detail ?? `The node answered ${reply.status}.`, reasons);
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
  return alert;
}
