// Asking before a change, and saying that it was made.

import { Failure } from "../core/api.js";
import { h } from "../core/dom.js";
import { drawNow, redraw } from "../core/live.js";
import { hurry } from "../core/read.js";
import { capital } from "../core/words.js";
import { notice } from "./layout.js";

const NEWS_SHOWN_MS = 6000;

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {string} verb On the button that does it.
 * @property {boolean} [destroys]
 * @property {() => Child} body What it will touch, and any fields.
 * @property {() => Promise<string>} act Gives the news.
 */

/** @typedef {Question & { serial: number, address: string, isBusy: boolean, error?: Failure }} Asked */

/** @type {Asked | undefined} */
let open;
let asked = 0;
let news = { text: "", until: 0 };

/** @param {Question} question */
export function ask(question) {
  asked += 1;
  open = { ...question, serial: asked, address: location.href, isBusy: false };
}

/** @param {string} text */
export function announce(text) {
  news = { text, until: Date.now() + NEWS_SHOWN_MS };
  hurry();
  redraw();
}

/**
 * The attributes of a modal dialog.
 * @param {() => void} forget Must keep it from being drawn again.
 * @returns {Attributes}
 */
export function modal(forget) {
  return {
    drawn: (element) => {
      if (element instanceof HTMLDialogElement && !element.open && !element.dataset.opened) {
        element.dataset.opened = "yes";
        element.showModal();
      }
    },
    onclose: () => {
      forget();
      drawNow();
    },
  };
}

/** The browser then gives the focus back to where it was. */
export function closeModal() {
  document.querySelector("dialog")?.close();
}

/** @param {Asked} question */
async function submit(question) {
  Object.assign(question, { isBusy: true, error: undefined });
  drawNow();
  try {
    announce(await question.act());
    if (open === question) closeModal();
  } catch (error) {
    question.error = Failure.of(error);
    if (open !== question) announce(`${question.verb} failed: ${question.error.message}`);
  }
  question.isBusy = false;
  redraw();
}

export function dialogs() {
  if (open?.address !== location.href) open = undefined;
  return [open && form(open), h("div.news", { role: "status" }, Date.now() < news.until && h("p", news.text))];
}

/** @param {Asked} question */
function form(question) {
  const { serial, title, verb, destroys, body, isBusy, error } = question;
  const forget = () => {
    if (open === question) open = undefined;
  };
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    if (!question.isBusy) submit(question);
  };
  const doubt = error?.isPassing && ". It may have taken effect.";
  const confirm = h("button.button", { class: destroys ? "destroys" : "primary", "aria-busy": `${isBusy}` }, verb);
  // An Enter that is held, or pressed twice, must not destroy anything.
  const cancel = h("button.button", { type: "button", autofocus: destroys, onclick: closeModal }, "Cancel");
  return h(
    "dialog",
    { ...modal(forget), key: serial, "aria-label": title },
    h(
      "form",
      { onsubmit },
      h("h2", title),
      h("div.stack", body(), error && notice("bad", capital(error.message), doubt)),
      h("footer", cancel, confirm),
    ),
  );
}
