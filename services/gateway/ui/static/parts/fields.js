// Buttons and the fields of forms.

import { h } from "../core/dom.js";
import { drawNow } from "../core/live.js";
import { adjust, param } from "../core/place.js";

/** @typedef {[value: string, label: string][]} Options */

/**
 * @param {string} label
 * @param {() => void} act
 * @param {"primary" | "danger"} [kind]
 */
export function button(label, act, kind) {
  const onclick = () => {
    act();
    drawNow();
  };
  return h("button.button", { key: label, type: "button", class: kind, onclick }, label);
}

/**
 * The attributes that tie a field to `state[name]`.
 * @template {string} K
 * @param {Record<NoInfer<K>, string>} state
 * @param {K} name
 * @returns {Attributes}
 */
export function bound(state, name) {
  return {
    value: state[name],
    spellcheck: "false",
    autocomplete: "off",
    oninput: ({ target }) => {
      state[name] = target.value;
      drawNow();
    },
  };
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  return h("div.field", { key: label }, h("label", h("span", label), control), hint && h("small", hint));
}

/**
 * @template {string} K
 * @param {string} label
 * @param {Record<NoInfer<K>, boolean>} state
 * @param {K} name
 */
export function checkbox(label, state, name) {
  const oninput = () => {
    state[name] = !state[name];
    drawNow();
  };
  return h("label.check", { key: label }, h("input", { type: "checkbox", checked: state[name], oninput }), label);
}

/**
 * @param {Attributes} attributes
 * @param {Options} options
 */
export function select(attributes, options) {
  return h(
    "select",
    attributes,
    options.map(([value, label]) => h("option", { key: value, drawn: (it) => it.setAttribute("value", value) }, label)),
  );
}

/**
 * A text field that is kept in the address.
 * @param {string} name
 * @param {string} label
 */
export function searchBox(name, label) {
  /** @type {Attributes["oninput"]} */
  const oninput = ({ target }) => adjust({ [name]: target.value });
  const attributes = { type: "search", placeholder: label, "aria-label": label, spellcheck: "false", maxlength: 200 };
  return h("input", { ...attributes, key: name, value: param(name), oninput });
}

/**
 * A choice that is kept in the address. The first is the default.
 * @param {string} name
 * @param {string} label
 * @param {Options} options
 */
export function picker(name, label, options) {
  const value = (options.find(([it]) => it === param(name)) ?? options[0])?.[0];
  return select(
    { key: name, "aria-label": label, value, oninput: (it) => adjust({ [name]: it.target.value }) },
    options,
  );
}
