// The coloured, numbered copy of the editor's text, which lies under the textarea.

import { make } from "./dom.js";

const TOKEN =
  /(?<comment>#.*)|(?<table>^\s*\[[\w."-]+\])|(?<string>"(?:[^"\\]|\\.)*"?|'[^']*'?)|(?<literal>(?<![\w.-])(?:true|false|-?\d[\d_.]*)(?![\w-]))/g;

/** @param {string} line */
function colour(line) {
  const row = make("div", "");
  let end = 0;
  for (const token of line.matchAll(TOKEN)) {
    const [kind] = Object.entries(token.groups ?? {}).find(([, text]) => text) ?? [""];
    row.append(line.slice(end, token.index), make("span", kind, token[0]));
    end = token.index + token[0].length;
  }
  row.append(line.slice(end));
  return row;
}

/**
 * Redraws only the lines between those that are unchanged, so that marks move with their lines.
 * @param {HTMLElement} sheet
 * @param {string} text
 */
export function draw(sheet, text) {
  const [rows, lines] = [[...sheet.children], text.split("\n")];
  const shared = Math.min(rows.length, lines.length);
  let [head, tail] = [0, 0];
  while (head < shared && rows[head]?.textContent === lines[head]) head++;
  while (head + tail < shared && rows.at(-1 - tail)?.textContent === lines.at(-1 - tail)) tail++;
  for (const row of rows.slice(head, rows.length - tail)) row.remove();
  const next = rows[rows.length - tail] ?? null;
  for (const line of lines.slice(head, lines.length - tail)) sheet.insertBefore(colour(line), next);
}

/**
 * @param {HTMLElement} sheet
 * @param {{line: number, message: string}[]} mistakes
 */
export function mark(sheet, mistakes) {
  for (const row of sheet.querySelectorAll("[data-mistake]")) row.removeAttribute("data-mistake");
  for (const { line, message } of [...mistakes].reverse()) {
    (sheet.children[line - 1] ?? sheet.lastElementChild)?.setAttribute("data-mistake", message);
  }
}
