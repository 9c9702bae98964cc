// Variables.

import { deleteVariable, editVariable } from "../actions/variable.js";
import { h } from "../core/dom.js";
import { retain } from "../core/live.js";
import { param, place } from "../core/place.js";
import { read, search } from "../core/read.js";
import { relative } from "../core/words.js";
import { button, searchBox } from "../parts/fields.js";
import { empty, heading, loaded } from "../parts/layout.js";
import { link, namedLink } from "../parts/links.js";
import { table, tokenPager } from "../parts/table.js";

const PAGE_SIZE = 50;

export function variablesPage() {
  const request = {
    namespace: place().namespace,
    prefix: param("q").trim(),
    pageSize: PAGE_SIZE,
    pageToken: param("after"),
  };
  const nothing = () =>
    request.prefix
      ? empty("No path starts with that")
      : empty("No variables yet", "A variable holds secrets or settings, encrypted, for the templates of jobs.");
  const show = (/** @type {api.ListVariablesResponse} */ { variables, nextPageToken }) => [
    variables.length === 0
      ? nothing()
      : table(variables, (it) => `${it.namespace}/${it.path}`, [
          ["Path", (it) => namedLink("variables", { namespace: it.namespace, id: it.path }), "wide"],
          ["Made", (it) => relative(it.stamp.createTime), "figure dim minor"],
          ["Changed", (it) => relative(it.stamp.modifyTime), "figure dim"],
        ]),
    tokenPager(nextPageToken),
  ];
  const actions = [searchBox("q", "Start of a path"), button("New variable", () => editVariable(), "primary")];
  return [
    heading("Variables", { actions }),
    h("section.panel", loaded(search("VariableService/ListVariables", request), show)),
  ];
}

/** @param {Named} name */
export function variablePage({ namespace, id }) {
  const found = read("VariableService/GetVariable", { namespace, path: id });
  const variable = found.value?.variable;
  /** @type {Set<string>} */
  const revealed = retain(["revealed", namespace, id], () => new Set());
  const actions = variable && [
    button("Edit", () => editVariable(variable)),
    button("Delete", () => deleteVariable(variable), "danger"),
  ];
  const about = [`Namespace ${namespace}`, variable && ["Changed ", relative(variable.stamp.modifyTime)]];
  const toggle = (/** @type {string} */ key) =>
    h(
      "span",
      button(revealed.has(key) ? "Hide" : "Show", () => revealed.delete(key) || revealed.add(key)),
    );
  const show = (/** @type {api.GetVariableResponse} */ it) =>
    table(Object.entries(it.variable.items).toSorted(), ([key]) => key, [
      ["Key", ([key]) => h("strong", key), "whole"],
      ["Value", ([key, value]) => (revealed.has(key) ? h("code.value", value) : h("span.dim", "••••••••")), "wide"],
      ["", ([key]) => toggle(key), "figure"],
    ]);
  return [
    heading(id, { trail: [link("Variables", ["variables"])], about, actions }),
    h("section.panel", loaded(found, show)),
  ];
}
