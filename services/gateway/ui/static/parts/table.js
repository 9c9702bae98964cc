// Tables, and turning their pages.

import { h } from "../core/dom.js";
import { here, param } from "../core/place.js";
import { number } from "../core/words.js";

/**
 * A head, a cell, and classes: `figure` aligns right, and `wide` and `note` take spare room. On a narrow screen `minor` is
 * left out, a `note` goes below its row, and the `subject` takes the room that this frees.
 * @template T
 * @typedef {[head: string, cell: (row: T) => Child, kind?: string]} Column
 */

/**
 * @template T
 * @param {T[]} rows
 * @param {(row: T) => string | number} key
 * @param {(Column<T> | false)[]} given
 */
export function table(rows, key, given) {
  const columns = given.filter((column) => column !== false);
  const heads = columns.map(([head, , kind]) => h("th", { class: kind, scope: "col" }, head));
  const cells = (/** @type {T} */ row) => columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
  const body = rows.map((row) => h("tr", { key: key(row) }, cells(row)));
  return h("div.scroll", h("table", h("thead", h("tr", heads)), h("tbody", body)));
}

/** How many rows come before this page. */
export function skipped() {
  return Math.min(Math.max(0, Number.parseInt(param("skip"), 10) || 0), 2 ** 31);
}

/**
 * @param {string} label
 * @param {string | false} href
 */
function step(label, href) {
  return h("a.button", href ? { href } : { role: "link", "aria-disabled": "true" }, label);
}

/**
 * @param {number} shown
 * @param {number} size
 * @param {number} total
 */
export function pager(shown, size, total) {
  const skip = skipped();
  if (skip === 0 && shown >= total) return undefined;
  return h(
    "nav.pager",
    { "aria-label": "Pages" },
    h(
      "span.dim",
      shown ? `${number(skip + 1)}–${number(skip + shown)} of ${number(total)}` : `${number(total)} in all`,
    ),
    step("Previous", skip > 0 && here({ skip: Math.max(0, Math.min(skip, total) - size) })),
    step("Next", skip + shown < total && here({ skip: skip + shown })),
  );
}

/** For a listing that goes by the parameter `after`. @param {string} nextPageToken */
export function tokenPager(nextPageToken) {
  if (!nextPageToken && !param("after")) return undefined;
  const [first, next] = [param("after") !== "" && here({}), nextPageToken !== "" && here({ after: nextPageToken })];
  return h("nav.pager", { "aria-label": "Pages" }, step("First", first), step("Next", next));
}
