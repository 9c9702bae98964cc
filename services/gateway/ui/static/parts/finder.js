// Going to a job, a node or an allocation by typing.

import { h } from "../core/dom.js";
import { drawNow } from "../core/live.js";
import { go, href, joinName, place } from "../core/place.js";
import { read, search } from "../core/read.js";
import { short } from "../core/words.js";
import { closeModal, modal } from "./dialog.js";
import { allocationStatus, jobStatus, status } from "./status.js";

/** @typedef {{ kind: string, name: string, address: string, state?: Child }} Match */

/** @type {{ text: string, at: number } | undefined} */
let open;

export function openFinder() {
  open = { text: "", at: 0 };
}

addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  const isAsked = event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  if (!isAsked || document.querySelector("dialog")) return;
  event.preventDefault();
  openFinder();
  drawNow();
});

/**
 * @param {string} text
 * @param {[label: string, path: string][]} sections
 * @returns {Match[]}
 */
function matches(text, sections) {
  const has = (/** @type {string} */ name) => name.toLowerCase().includes(text.toLowerCase());
  const pages = sections.map(([name, path]) => ({ kind: "Page", name, address: href([path]) }));
  if (!text) return pages;
  const options = { optional: true, every: 10_000 };
  const jobs = search("OverviewService/SearchJobs", { namespace: place().namespace, text, pageSize: 8 }, options);
  const nodes = search("OverviewService/SearchNodes", { text, pageSize: 5 }, options);
  const isId = /^[0-9a-f]{6}[0-9a-f-]*$/.test(text);
  const alloc = isId && read("AllocationService/GetAllocation", { allocationId: text }, options).value?.allocation;
  // What was found for the text before stays only if it still fits, so that Enter never goes to a stranger.
  return [
    ...(jobs.value?.jobs ?? [])
      .filter(({ job }) => has(job.id))
      .map((it) => ({ kind: "Job", name: it.job.id, address: href(["jobs", joinName(it.job)]), state: jobStatus(it) })),
    ...(nodes.value?.nodes ?? [])
      .filter(({ node }) => has(node.name) || node.id.startsWith(text))
      .map(({ node, standing }) => ({
        kind: "Node",
        name: node.name,
        address: href(["nodes", node.id]),
        state: status(standing),
      })),
    ...(alloc ? [alloc] : []).map((it) => ({
      kind: "Allocation",
      name: `${short(it.id)} of ${it.jobId}`,
      address: href(["allocations", it.id]),
      state: allocationStatus(it),
    })),
    ...pages.filter(({ name }) => has(name)),
  ];
}

/** @param {[label: string, path: string][]} sections */
export function finder(sections) {
  const state = open;
  if (!state) return undefined;
  const found = matches(state.text.trim(), sections);
  const at = Math.min(state.at, found.length - 1);
  /** @param {Match} match */
  const choose = ({ address }) => {
    closeModal();
    go(address);
  };
  const input = h("input", {
    role: "combobox",
    "aria-label": "Find",
    "aria-expanded": "true",
    "aria-controls": "matches",
    "aria-activedescendant": `match-${at}`,
    placeholder: "A job, a node, or an allocation's ID",
    maxlength: 200,
    value: state.text,
    oninput: ({ target }) => {
      Object.assign(state, { text: target.value, at: 0 });
      drawNow();
    },
    onkeydown: (event) => {
      const [step, chosen] = [{ ArrowDown: 1, ArrowUp: found.length - 1 }[event.key], found[at]];
      if (!chosen || (step === undefined && event.key !== "Enter")) return;
      event.preventDefault();
      if (step === undefined) choose(chosen);
      else state.at = (at + step) % found.length;
      drawNow();
    },
  });
  const options = found.map((match, index) =>
    h(
      "li",
      { id: `match-${index}`, role: "option", "aria-selected": `${index === at}`, onclick: () => choose(match) },
      h("span.dim", match.kind),
      h("span.name", match.name),
      match.state,
    ),
  );
  const forget = () => {
    open = undefined;
  };
  const list = h("ul", { id: "matches", role: "listbox", "aria-label": "Matches" }, options);
  const none = found.length === 0 && h("p.dim", "Nothing matches.");
  return h("dialog.finder", { ...modal(forget), "aria-label": "Find", closedby: "any" }, input, list, none);
}
