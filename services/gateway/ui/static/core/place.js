// The address, which holds all that a link to a page should bring back.

import { drawNow } from "./live.js";

/** These stay as the user moves between pages. */
const SCOPE = ["namespace", "region"];

/** @typedef {Record<string, string | number | undefined>} Params */

export function place() {
  const query = new URLSearchParams(location.search);
  return {
    path: location.pathname.split("/").slice(2).map(decodePart),
    namespace: query.get("namespace") || "*",
    region: query.get("region") ?? "",
  };
}

/** @param {string} part */
function decodePart(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

/** @param {string} name */
export function param(name) {
  return new URLSearchParams(location.search).get(name) ?? "";
}

/**
 * The parameter's value if it is one of these, and otherwise the first.
 * @template {string} T
 * @param {string} name
 * @param {readonly [T, ...T[]]} choices
 */
export function choice(name, choices) {
  return choices.find((it) => it === param(name)) ?? choices[0];
}

/**
 * @param {string[]} path
 * @param {Params} [params]
 */
export function href(path, params = {}) {
  const parts = path.filter(Boolean).map((part) => `/${encodeURIComponent(part).replaceAll("%40", "@")}`);
  const all = Object.entries({ ...Object.fromEntries(SCOPE.map((name) => [name, param(name)])), ...params });
  const query = String(
    new URLSearchParams(all.filter(([, value]) => value).map(([name, value]) => [name, `${value}`])),
  );
  return `/ui${parts.join("")}${query && `?${query}`}`;
}

/**
 * This page with other parameters, from the start of any listing unless they say otherwise.
 * @param {Params} params
 */
export function here(params) {
  return href(place().path, {
    ...Object.fromEntries(new URLSearchParams(location.search)),
    skip: 0,
    after: "",
    ...params,
  });
}

/** As Nomad writes them in addresses: `ID@NAMESPACE`. @param {Named} named */
export function joinName({ id, namespace }) {
  return `${id}@${namespace}`;
}

/**
 * @param {string} text
 * @returns {Named}
 */
export function splitName(text) {
  const at = text.lastIndexOf("@");
  return at < 0 ? { id: text, namespace: "default" } : { id: text.slice(0, at), namespace: text.slice(at + 1) };
}

/** @param {string} address */
export function go(address) {
  const from = location.pathname;
  history.pushState(null, "", address);
  drawNow();
  if (location.pathname === from) return;
  scrollTo(0, 0);
  if (!document.activeElement?.closest(".tabs")) document.querySelector("main")?.focus({ preventScroll: true });
}

/** Changes parameters without a step for the browser's Back. @param {Params} params */
export function adjust(params) {
  history.replaceState(null, "", here(params));
  drawNow();
}

export function followLinks() {
  addEventListener("popstate", drawNow);
  addEventListener("click", (event) => {
    const address = event.target instanceof Element ? event.target.closest("a")?.getAttribute("href") : undefined;
    if (!address?.startsWith("/ui") || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(address);
  });
}
