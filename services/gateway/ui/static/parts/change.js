// How a job differs between two versions, and what running the new one would do.

import { h } from "../core/dom.js";
import { counted, number, relative, word } from "../core/words.js";
import { notice } from "./layout.js";
import { allocationLink, jobLink } from "./links.js";
import { mark } from "./status.js";
import { table } from "./table.js";

const MAX_NAMED = 20;

/** @type {Record<string, string>} */
const SIGNS = { added: "+", deleted: "−", edited: "~" };

/**
 * @param {api.BlockDiff} block
 * @param {number} depth
 * @returns {Child}
 */
function lines(block, depth) {
  /** @type {(kind: api.DiffKind, depth: number, ...text: Child[]) => Child} */
  const line = (kind, indent, ...text) =>
    h("div", { class: word(kind), style: `--depth: ${indent}` }, h("span.sign", SIGNS[word(kind)]), h("span", text));
  const fields = block.fields.map(({ kind, name, oldValue, newValue }) => {
    const [before, after] = [h("del", oldValue || '""'), h("ins", newValue || '""')];
    const values = { added: after, deleted: before }[word(kind)] ?? [before, " → ", after];
    return line(kind, depth + 1, `${name}: `, values);
  });
  const head = line(block.kind, depth, h("strong", block.type), block.label && ` "${block.label}"`);
  return [head, fields, block.blocks.map((inner) => lines(inner, depth + 1))];
}

/** @param {api.BlockDiff | undefined} block */
export function diff(block) {
  if (!block || block.kind === "DIFF_KIND_UNCHANGED") return h("p.dim", "The definition is the same.");
  return h("div.diff", { tabindex: 0, role: "group", "aria-label": "Differences" }, lines(block, 0));
}

/** @param {api.GroupPlan} plan */
function groupPlan(plan) {
  /** @type {[number, Tone, string][]} */
  const steps = [
    [plan.create, "good", "to create"],
    [plan.canaries, "busy", "as canaries"],
    [plan.updateInPlace, "busy", "to update in place"],
    [plan.replace, "warn", "to replace"],
    [plan.stop, "bad", "to stop"],
    [plan.evictions, "bad", "of other jobs to evict"],
    [plan.keep, "calm", "left alone"],
  ];
  const marks = steps
    .filter(([count]) => count > 0)
    .map(([count, tone, what]) => mark(tone, `${number(count)} ${what}`));
  const touched = plan.allocations.filter(({ fate }) => fate === "FATE_REPLACE" || fate === "FATE_STOP");
  const { unplaced, victims } = plan;
  return [
    h("p.steps", h("strong", plan.group), marks.length > 0 ? marks : h("span.dim", "nothing to do")),
    unplaced && notice("warn", `${counted(unplaced.count, "allocation")} would wait: ${unplaced.reasons.join("; ")}.`),
    touched.length > 0 &&
      table(touched.slice(0, MAX_NAMED), (it) => it.allocationId, [
        ["Allocation", (it) => [allocationLink(it.allocationId), ` [${it.index}]`], "whole"],
        ["Node", (it) => it.nodeName, "whole"],
        ["Would", (it) => [word(it.fate) === "stop" ? "Stop" : "Be replaced", it.reason && `: ${it.reason}`], "note"],
      ]),
    plan.replace + plan.stop > MAX_NAMED && h("p.dim", `And ${number(plan.replace + plan.stop - MAX_NAMED)} more.`),
    victims.length > 0 &&
      table(victims.slice(0, MAX_NAMED), (it) => it.allocationId, [
        ["Evicted", (it) => allocationLink(it.allocationId)],
        ["Node", (it) => it.nodeName],
        ["Job", jobLink, "wide"],
      ]),
  ];
}

/** @param {api.PlanJobResponse} plan */
export function effects({ groups, warnings, nextLaunchTime }) {
  return [
    warnings.map(({ message }) => notice("warn", message)),
    nextLaunchTime && h("p", "It would first launch ", relative(nextLaunchTime), "."),
    groups.map(groupPlan),
  ];
}
