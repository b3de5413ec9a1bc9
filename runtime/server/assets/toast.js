// A word on what has just been done. Screen readers announce it.

import { find, make, onClick } from "./dom.js";

const SHOWN_FOR_MS = 8000;

const toast = find("#toast", HTMLElement);

/** @param {string} words */
export function announce(words) {
  const message = make("div", "alert good", words);
  toast.replaceChildren(message);
  setTimeout(() => message.remove(), SHOWN_FOR_MS);
}

/**
 * @param {string} words
 * @param {string} url
 */
export function announceAt(words, url) {
  sessionStorage.setItem("toast", words);
  location.assign(url);
}

/**
 * Stays until it is dismissed.
 * @param {HTMLElement} alert
 */
export function complain(alert) {
  alert.append(make("div", "row", make("button", "", "Dismiss")));
  toast.replaceChildren(alert);
}

onClick("#toast button", () => toast.replaceChildren());

const carried = sessionStorage.getItem("toast");
sessionStorage.removeItem("toast");
if (carried) announce(carried);
