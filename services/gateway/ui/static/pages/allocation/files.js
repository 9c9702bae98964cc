// An allocation's directory.

import { decode, stream } from "../../core/api.js";
import { h } from "../../core/dom.js";
import { here, param } from "../../core/place.js";
import { poll, read } from "../../core/read.js";
import { bytes, number, relative } from "../../core/words.js";
import { empty, loaded } from "../../parts/layout.js";
import { table } from "../../parts/table.js";

const MAX_ENTRIES = 1000;
const MAX_BYTES = 256 << 10;
const SLOWLY = { every: 5000, optional: true };

/** @typedef {{ allocationId: string, path: string }} Where */

/** @param {api.Allocation} alloc */
export function files({ id }) {
  const parts = param("path").split("/").filter(Boolean);
  const where = { allocationId: id, path: parts.join("/") };
  const trail = ["Allocation", ...parts].map((name, at) =>
    h("a", { href: here({ path: parts.slice(0, at).join("/") }) }, name),
  );
  const stat = read("FileService/StatFile", where, SLOWLY);
  const file = stat.value?.file;
  const about = file && !file.directory && h("span.dim", `${bytes(file.size)}, written `, relative(file.modifyTime));
  return h(
    "section.panel",
    h("header", h("nav.trail", { "aria-label": "Path" }, trail), about),
    loaded(stat, (it) => (it.file.directory ? directory(where) : contents(where, it.file.size))),
  );
}

/** @param {Where} where */
function directory(where) {
  /** @param {AbortSignal} signal */
  const list = async (signal) => {
    const entries = [];
    for await (const part of stream("FileService/ListFiles", where, signal)) {
      if (entries.push(...part.files) > MAX_ENTRIES) break;
    }
    return entries;
  };
  const entry = (/** @type {api.FileInfo} */ it) =>
    h("a", { href: here({ path: `${where.path && `${where.path}/`}${it.name}` }) }, it.name, it.directory && "/");
  return loaded(poll(["directory", where], list, SLOWLY), (entries) => [
    entries.length === 0
      ? empty("This directory is empty")
      : table(entries.slice(0, MAX_ENTRIES), (it) => it.name, [
          ["Name", entry, "wide"],
          ["Mode", (it) => h("code", it.mode), "dim minor whole"],
          ["Size", (it) => !it.directory && bytes(it.size), "figure"],
          ["Written", (it) => relative(it.modifyTime), "figure dim"],
        ]),
    entries.length > MAX_ENTRIES &&
      h("p.padded.dim", `The first ${number(MAX_ENTRIES)}. `, h("code", "drover alloc fs"), " has all."),
  ]);
}

/**
 * @param {Where} where
 * @param {number} size
 */
function contents(where, size) {
  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    const decoder = new TextDecoder();
    const pieces = [];
    for await (const { data } of stream("FileService/ReadFile", { ...where, limitBytes: MAX_BYTES }, signal)) {
      pieces.push(decoder.decode(decode(data), { stream: true }));
    }
    return { text: pieces.join("") };
  };
  const whole = [h("code", "drover alloc fs"), " has the whole file."];
  return loaded(poll(["file", where], load, SLOWLY), ({ text }) => {
    if (text.includes("\0")) return empty("This file is not text", whole);
    return [
      text ? h("pre.code", text) : empty("This file is empty"),
      size > MAX_BYTES && h("p.padded.dim", `The first ${bytes(MAX_BYTES)}. `, whole),
    ];
  });
}
