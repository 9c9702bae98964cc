// What surrounds every page.

import { call, Failure } from "../core/api.js";
import { h } from "../core/dom.js";
import { drawNow } from "../core/live.js";
import { go, here, href, place } from "../core/place.js";
import { outage, poll, read } from "../core/read.js";
import { dialogs } from "./dialog.js";
import { select } from "./fields.js";
import { finder, openFinder } from "./finder.js";
import { notice } from "./layout.js";
import { account, signInPage } from "./sign-in.js";

/** @type {[label: string, path: string][]} */
const SECTIONS = [
  ["Overview", ""],
  ["Jobs", "jobs"],
  ["Nodes", "nodes"],
  ["Services", "services"],
  ["Variables", "variables"],
  ["History", "history"],
];
/** @type {Record<string, string>} */
const FILED_UNDER = { allocations: "jobs", run: "jobs", clients: "nodes" };
const RARELY = { every: 30_000, optional: true };

/** @param {() => Child} page */
export function frame(page) {
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
  const namespaces = read("NamespaceService/ListNamespaces", { pageSize: 1000 }, RARELY);
  const [first = ""] = place().path;
  const current = FILED_UNDER[first] ?? first;
  const links = SECTIONS.map(([label, path]) =>
    h("a", { href: href([path]), "aria-current": path === current && "page" }, label),
  );
  const find = () => {
    openFinder();
    drawNow();
  };
  const why = outage()?.message;
  return [
    h("a.skip", { href: "#main" }, "Skip to the page"),
    h(
      "header.top",
      h(
        "a.brand",
        { href: href([]), "aria-label": "Drover" },
        h("img", { src: "/ui/static/icon.svg", alt: "" }),
        h("span", "Drover"),
      ),
      h("nav", { "aria-label": "Sections" }, links),
      h(
        "div.tools",
        h("button.button.find", { onclick: find, "aria-keyshortcuts": "/" }, "Find", h("kbd", "/")),
        regionPicker(),
        namespacePicker(namespaces.value?.namespaces ?? []),
        account(),
        h("button.button.theme", { onclick: switchTheme, "aria-label": "Switch between light and dark" }),
      ),
    ),
    h(
      "main",
      { id: "main", tabindex: -1 },
      why && notice("bad", h("strong", "This page is out of date: "), why, ". Trying again…"),
      namespaces.error?.status === 403 ? signInPage(namespaces.error) : page(),
    ),
    finder([...SECTIONS, ["Run a job", "run"]]),
    dialogs(),
  ];
}

/**
 * A listing stays, with its search. The page of one thing gives way to its listing.
 * @param {import("../core/place.js").Params} scope
 */
function rescope(scope) {
  const [first = "", name] = place().path;
  go(name && first !== "history" ? href([FILED_UNDER[first] ?? first], scope) : here(scope));
}

/** @param {api.Namespace[]} namespaces */
function namespacePicker(namespaces) {
  const value = place().namespace;
  const names = new Set(["*", ...namespaces.map(({ name }) => name), value]);
  return select(
    { "aria-label": "Namespace", key: "namespace", value, oninput: (it) => rescope({ namespace: it.target.value }) },
    [...names].map((name) => [name, name === "*" ? "All namespaces" : name]),
  );
}

function regionPicker() {
  /** @param {AbortSignal} signal */
  const load = async (signal) => {
    // Unlike ListRegions, this needs no token, and a user may have none for the gateway's own region.
    const response = await fetch("/v1/regions", { signal });
    if (!response.ok) throw new Failure(response.status, await response.text());
    const { region: own } = await call("ClusterService/GetCluster", {}, { signal, region: "" });
    return { own, names: /** @type {string[]} */ (await response.json()) };
  };
  const { own = "", names = [] } = poll(["regions"], load, RARELY).value ?? {};
  const value = place().region || own;
  const all = new Set([...names, value]);
  if (all.size < 2) return undefined;
  /** @type {Attributes["oninput"]} */
  const oninput = ({ target }) => rescope({ region: target.value === own ? "" : target.value, namespace: "" });
  return select(
    { "aria-label": "Region", key: "region", value, oninput },
    [...all].map((name) => [name, name]),
  );
}

/** A choice that agrees with the system's is not kept, so that the pages go on following that. */
function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (localStorage.getItem("theme") ?? system) === "dark" ? "light" : "dark";
  if (next === system) localStorage.removeItem("theme");
  else localStorage.setItem("theme", next);
  drawNow();
}
