// The pieces that pages are laid out with.

import { h } from "../core/dom.js";
import { capital, number, percent } from "../core/words.js";

/**
 * @param {string} title
 * @param {{ trail?: Child[], badge?: Child, about?: Child[], actions?: Child }} [parts]
 */
export function heading(title, { trail = [], badge, about = [], actions } = {}) {
  const drawn = () => {
    if (document.title !== `${title} · Drover`) document.title = `${title} · Drover`;
  };
  const facts = about.filter(Boolean).map((fact) => h("span", fact));
  return h(
    "header.heading",
    { drawn },
    h(
      "div",
      trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumbs" }, trail),
      h("div.title", h("h1", title), badge),
      facts.length > 0 && h("p.about", facts),
    ),
    h("div.actions", actions),
  );
}

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [aside]
 */
export function panel(title, body, aside) {
  const head = h("header", h("h2", title), aside && h("div.aside", aside));
  return h("section.panel", { key: title, "aria-label": title }, head, body);
}

/**
 * @param {string} title
 * @param {...Child} advice
 */
export function empty(title, ...advice) {
  return h("div.empty", h("strong", title), advice.length > 0 && h("p", advice));
}

/**
 * @param {Tone} tone
 * @param {...Child} text
 */
export function notice(tone, ...text) {
  return h("p.notice", { class: tone, role: tone === "bad" ? "alert" : "status" }, text);
}

/** @param {import("../core/api.js").Failure} error */
export function failure({ status, message, isPassing }) {
  const titles = /** @type {Record<number, string>} */ ({ 403: "Your token does not allow this", 404: "Not found" });
  const title = titles[status] ?? (isPassing ? "No answer. Trying again…" : "That did not work");
  return h("div.empty.failed", { role: "alert" }, h("strong", title), h("p", capital(message)));
}

/**
 * @template T
 * @param {Reading<T>} reading
 * @param {(value: T) => Child} show
 * @returns {Child}
 */
export function loaded({ value, error }, show) {
  if (value) return show(value);
  return error ? failure(error) : h("div.loading", { role: "status", "aria-label": "Loading" });
}

/** In place of a page, while what it is about is not known. @param {Reading<unknown>} reading */
export function awaited(reading) {
  return h(
    "section.panel",
    loaded(reading, () => undefined),
  );
}

/** A row with no value is left out. @param {[string, Child][]} rows */
export function facts(rows) {
  const given = rows.filter(([, value]) => value || value === 0);
  return h(
    "dl.facts",
    given.map(([name, value]) => h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** @param {[label: string, value: number | string, tone?: Tone | false][]} items */
export function figures(items) {
  const figure = (/** @type {(typeof items)[number]} */ [label, value, tone]) =>
    h(
      "div",
      h("dt", label),
      h("dd", { class: value === 0 ? "none" : tone }, typeof value === "number" ? number(value) : value),
    );
  return h("dl.figures", items.map(figure));
}

/**
 * A bar of parts, each as wide as its share of `whole`.
 * @param {[amount: number, tone: Tone | "plain", label: string][]} parts
 * @param {number} whole
 */
export function bar(parts, whole) {
  const given = parts.filter(([amount]) => amount > 0);
  const label = given.map(([, , text]) => text).join(", ") || "none";
  const pieces = given.map(([amount, tone]) => h("span", { class: tone, style: `width: ${percent(amount, whole)}` }));
  return h("div.bar", { role: "img", "aria-label": label, title: label }, pieces);
}

/**
 * @param {string} label
 * @param {number} used
 * @param {number} whole
 * @param {(amount: number) => string} unit
 * @param {number} [measured] How much is really in use, where `used` is only allocated.
 */
export function meter(label, used, whole, unit, measured) {
  const share = whole > 0 ? Math.round((100 * used) / whole) : 0;
  return h(
    "div.meter",
    h("div", h("span", label), h("span.dim", `${unit(used)} of ${unit(whole)}`), h("strong", `${share}%`)),
    bar([[used, share >= 90 ? "warn" : "plain", `${share}%`]], whole),
    measured !== undefined && [useLine(measured, whole), h("p.dim", `${unit(measured)} in use`)],
  );
}

/**
 * Goes under a bar of what is allocated.
 * @param {number} used
 * @param {number} whole
 */
export function useLine(used, whole) {
  return h("div.use", { style: `width: ${percent(Math.min(used, whole), whole)}` });
}

/** @param {[label: string, address: string, isCurrent: boolean, count?: number][]} items */
export function tabs(items) {
  const tab = (/** @type {(typeof items)[number]} */ [label, href, isCurrent, count]) =>
    h("a", { href, "aria-current": isCurrent && "page" }, label, count !== undefined && h("span.count", number(count)));
  return h("nav.tabs", { "aria-label": "Views" }, items.map(tab));
}
