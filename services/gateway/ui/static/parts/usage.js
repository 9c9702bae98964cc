// Charts of what a task or a machine uses. Drover stores no measurements, so they begin when the page is opened.

import { h } from "../core/dom.js";
import { poll } from "../core/read.js";
import { bytes, clock, megahertz } from "../core/words.js";

const KEPT_MS = 10 * 60_000;
const LEAST_SHOWN_MS = 20_000;
export const MIB = 1 << 20;

/** @typedef {{ cpu: number, memory: number }} Usage In MHz and bytes. */
/**
 * @template T
 * @typedef {{ at: number, answer: T }} Sample
 */

/**
 * @template T
 * @param {string} id
 * @param {(signal: AbortSignal) => Promise<T>} measure
 */
export function samples(id, measure) {
  /** @type {(signal: AbortSignal, last: Sample<T>[] | undefined) => Promise<Sample<T>[]>} */
  const add = async (signal, last = []) => {
    const answer = await measure(signal);
    return [...last.filter(({ at }) => at > Date.now() - KEPT_MS), { at: Date.now(), answer }];
  };
  return poll(["usage", id], add, { optional: true });
}

/**
 * @param {Sample<Usage>[]} series
 * @param {Usage} limit
 * @param {string} limitIs What the limit is: "reserved", or "in all".
 */
export function usageCharts(series, limit, limitIs) {
  /** @type {(label: string, key: keyof Usage, unit: (amount: number) => string) => Child} */
  const chart = (label, key, unit) => {
    const [first, last] = [series[0], series.at(-1)];
    if (!first || !last) return undefined;
    const length = Math.max(last.at - first.at, LEAST_SHOWN_MS);
    const top = 1.1 * Math.max(limit[key], ...series.map(({ answer }) => answer[key]), 1);
    const y = (/** @type {number} */ amount) => (100 - (100 * amount) / top).toFixed(2);
    const points = series.map(({ at, answer }) => [(100 - (100 * (last.at - at)) / length).toFixed(2), y(answer[key])]);
    const line = `M${points.join("L")}`;
    const now = unit(last.answer[key]);
    return h(
      "figure.chart",
      h("figcaption", h("span", label), h("strong", now), h("span.dim", `of ${unit(limit[key])} ${limitIs}`)),
      h(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${label}: ${now}` },
        h("path.limit", { d: `M0,${y(limit[key])}H100` }),
        h("path.area", { d: `${line}V100H${points[0]?.[0]}Z` }),
        h("path.line", { d: line }),
        h("path.latest", { d: `M${points.at(-1)}h0` }),
      ),
      h("div.axis", h("span", clock(last.at - length)), h("span", "Since this page opened"), h("span", clock(last.at))),
    );
  };
  return h("div.charts", chart("CPU", "cpu", megahertz), chart("Memory", "memory", bytes));
}
