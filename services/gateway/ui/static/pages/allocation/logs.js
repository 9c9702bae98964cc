// A task's log, live and searchable.

import { h } from "../../core/dom.js";
import { retain } from "../../core/live.js";
import { here, param } from "../../core/place.js";
import { counted, number } from "../../core/words.js";
import { picker, searchBox } from "../../parts/fields.js";
import { empty, failure } from "../../parts/layout.js";
import { mark } from "../../parts/status.js";
import { MAX_LINES, Tail } from "./tail.js";

/** Within this many pixels of the end, the view follows the log. */
const NEAR_THE_END = 24;

/** @param {api.Allocation} alloc */
export function logs(alloc) {
  const names = alloc.tasks.map(({ name }) => name);
  const task = names.find((name) => name === param("task")) ?? names[0];
  if (!task) return h("section.panel", empty("No task has started"));
  const which = { allocationId: alloc.id, task, stderr: param("log") === "stderr" };
  const [tail, text] = [Tail.of(which), param("q")];
  // Thousands of lines are described again only when they have changed.
  const view = retain(["log view", which, text], () => ({ revision: -1, count: 0, lines: h("div"), follows: true }));
  if (view.revision !== tail.revision) Object.assign(view, matching(tail, text), { revision: tail.revision });

  const state = tail.error
    ? mark("bad", "Cut off")
    : tail.state === "ended"
      ? mark("calm", "Ended")
      : mark("good", "Live");
  const count = text
    ? `${counted(view.count, "line")} found`
    : tail.dropped > 0 && `The last ${number(MAX_LINES)} lines`;
  const filters = h(
    "div.filters",
    names.length > 1 &&
      picker(
        "task",
        "Task",
        names.map((name) => [name, name]),
      ),
    picker("log", "Stream", [
      ["", "stdout"],
      ["stderr", "stderr"],
    ]),
    searchBox("q", "Search the log"),
  );
  const scroller = {
    role: "log",
    "aria-live": "off",
    "aria-label": `The log of ${task}`,
    tabindex: 0,
    onscroll: (/** @type {{ target: Element }} */ { target }) => {
      view.follows = target.scrollHeight - target.scrollTop - target.clientHeight < NEAR_THE_END;
    },
    drawn: (/** @type {Element} */ element) => {
      if (view.follows) element.scrollTop = element.scrollHeight;
    },
  };
  const nothing = () => {
    if (tail.error) return failure(tail.error);
    if (tail.state === "opening") return h("div.loading");
    if (text) return empty("No line has that");
    const [name, other] = which.stderr ? ["stderr", "stdout"] : ["stdout", "stderr"];
    return empty(`Nothing on ${name}`, h("a", { href: here({ log: other }) }, `Look at ${other}`));
  };
  return h(
    "section.panel",
    h(
      "header",
      filters,
      h("div.aside", h("span.dim", view.count > 0 && tail.error ? tail.error.message : count), state),
    ),
    view.count > 0 ? h("div.log", scroller, view.lines) : nothing(),
  );
}

/**
 * @param {Tail} tail
 * @param {string} text
 */
function matching({ lines, dropped }, text) {
  const pattern = new RegExp(`(${text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const marked = (/** @type {string} */ line) =>
    line.split(pattern).map((part, at) => (at % 2 ? h("mark", part) : part));
  const whole = lines.at(-1) ? lines : lines.slice(0, -1);
  const rows = whole.flatMap((line, at) =>
    pattern.test(line) ? [h("div", { key: dropped + at }, text ? marked(line) : line)] : [],
  );
  return { count: rows.length, lines: h("div", rows) };
}
