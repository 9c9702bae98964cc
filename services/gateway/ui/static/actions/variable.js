// Writing and deleting variables.

import { change, Failure } from "../core/api.js";
import { h } from "../core/dom.js";
import { go, href, joinName, place } from "../core/place.js";
import { counted } from "../core/words.js";
import { ask } from "../parts/dialog.js";
import { bound, button, field } from "../parts/fields.js";

/** @param {api.Variable} [old] Without it, a new one. */
export function editVariable(old) {
  const picked = place().namespace;
  const form = { namespace: old?.namespace ?? (picked === "*" ? "default" : picked), path: old?.path ?? "" };
  const items = Object.entries(old?.items ?? { "": "" })
    .toSorted()
    .map(([key, value]) => ({ key, value }));
  const row = (/** @type {(typeof items)[number]} */ item) =>
    h(
      "div.pair",
      h("input", { ...bound(item, "key"), "aria-label": "Key", placeholder: "Key", required: true }),
      h("textarea", { ...bound(item, "value"), "aria-label": "Value", placeholder: "Value", rows: 1 }),
      button("Remove", () => items.splice(items.indexOf(item), 1)),
    );
  ask({
    title: old ? `Edit ${old.path}` : "New variable",
    verb: "Save",
    body: () => [
      old
        ? h("p", "Tasks whose templates read it render them again, and may restart.")
        : [
            field("Path", h("input", { ...bound(form, "path"), required: true, placeholder: "nomad/jobs/web" })),
            field("Namespace", h("input", { ...bound(form, "namespace"), required: true })),
          ],
      items.map(row),
      h(
        "div",
        button("Add an item", () => items.push({ key: "", value: "" })),
      ),
    ],
    act: async () => {
      const given = Object.fromEntries(items.map(({ key, value }) => [key, value]));
      if (Object.keys(given).length < items.length) throw new Failure(400, "two items have the same key");
      await change("VariableService/PutVariable", { ...form, items: given, checkIndex: old?.stamp.modifyIndex ?? 0 });
      if (!old) go(href(["variables", joinName({ namespace: form.namespace, id: form.path })]));
      return `Saved ${form.path}`;
    },
  });
}

/** @param {api.Variable} variable */
export function deleteVariable({ namespace, path, items, stamp }) {
  const keys = Object.keys(items).toSorted();
  ask({
    title: `Delete ${path}?`,
    verb: "Delete variable",
    destroys: true,
    body: () => h("p", "This deletes ", h("strong", counted(keys.length, "item")), ` for good: ${keys.join(", ")}.`),
    act: async () => {
      await change("VariableService/DeleteVariable", { namespace, path, checkIndex: stamp.modifyIndex });
      go(href(["variables"]));
      return `Deleted ${path}`;
    },
  });
}
