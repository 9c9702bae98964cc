// Links to the pages of things.

import { h } from "../core/dom.js";
import { href, joinName, place } from "../core/place.js";
import { short } from "../core/words.js";

/**
 * @param {string} text
 * @param {string[]} path
 * @param {import("../core/place.js").Params} [params]
 */
export function link(text, path, params) {
  return h("a", { href: href(path, params) }, text);
}

/**
 * With its namespace, where that is not plain.
 * @param {string} section
 * @param {Named} named
 */
export function namedLink(section, named) {
  const isPlain = named.namespace === "default" || named.namespace === place().namespace;
  return [
    h("a.name", { href: href([section, joinName(named)]) }, named.id),
    !isPlain && h("span.tag", named.namespace),
  ];
}

/** @param {{ namespace: string, jobId: string }} of */
export function jobLink({ namespace, jobId }) {
  return namedLink("jobs", { namespace, id: jobId });
}

/** @param {string} id */
export function allocationLink(id) {
  return h("a.id", { href: href(["allocations", id]) }, short(id));
}

/** @param {{ nodeId: string, nodeName: string }} of */
export function nodeLink({ nodeId, nodeName }) {
  return h("a.whole", { href: href(["nodes", nodeId]) }, nodeName || short(nodeId));
}
