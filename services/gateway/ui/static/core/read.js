// Answers that keep themselves up to date.
//
// They are asked for again and again. A browser has six connections to a gateway for all its tabs, so watches, which
// would each hold one, would soon stall every page.

import { call, Failure, token } from "./api.js";
import { redraw, retain } from "./live.js";
import { place } from "./place.js";

const EVERY_MS = 2000;
/** A slow answer is asked for less often, so that a page costs the cluster a bounded share of its time. */
const REST_FACTOR = 10;
const MAX_REST_MS = 30_000;
const TYPING_MS = 150;
/** The effects of a change take a moment to arrive, and whoever made it is watching for them. */
const HURRY = { everyMs: 400, forMs: 5000 };

const alarm = new EventTarget();
/** @type {Set<Reading<unknown>>} */
const essential = new Set();

let hurriedUntil = 0;

/** Asks for everything again now. */
function refresh() {
  alarm.dispatchEvent(new Event("ring"));
}

/** Asks for everything again now, and for a while more often. */
export function hurry() {
  hurriedUntil = Date.now() + HURRY.forMs;
  refresh();
}

document.addEventListener("visibilitychange", refresh);

/** Why the page shows old answers, if it does. */
export function outage() {
  return [...essential].find((reading) => reading.value && reading.error)?.error;
}

/**
 * Waits for that long, and then for as long as the tab is hidden.
 * @param {number} ms
 * @param {AbortSignal} signal
 */
export async function rest(ms, signal) {
  do {
    const done = new AbortController();
    await new Promise((wake) => {
      setTimeout(wake, ms);
      alarm.addEventListener("ring", wake, { signal: done.signal });
      signal.addEventListener("abort", wake, { signal: done.signal });
    });
    done.abort();
  } while (document.hidden && !signal.aborted);
}

/**
 * @typedef {object} Options
 * @property {number} [every] Milliseconds between two requests, at least.
 * @property {boolean} [optional] The page is whole without it, so its failure is no outage.
 * @property {number} [delay] Milliseconds before the first request.
 */

/**
 * @template T
 * @param {unknown[]} key
 * @param {(signal: AbortSignal, last: T | undefined) => Promise<T>} load
 * @param {Options} [options]
 * @returns {Reading<T>}
 */
export function poll(key, load, { every = EVERY_MS, optional = false, delay = 0 } = {}) {
  return retain([place().region, token(), ...key], (signal) => {
    /** @type {Reading<T>} */
    const reading = {};
    if (!optional) essential.add(reading);
    signal.addEventListener("abort", () => essential.delete(reading));
    (async () => {
      if (delay) await rest(delay, signal);
      while (!signal.aborted) {
        const began = performance.now();
        try {
          reading.value = await load(signal, reading.value);
          reading.error = undefined;
        } catch (error) {
          reading.error = Failure.of(error);
          if (!reading.error.isPassing) reading.value = undefined;
        }
        redraw();
        const share = Math.min((performance.now() - began) * REST_FACTOR, MAX_REST_MS);
        const least = every === EVERY_MS && Date.now() < hurriedUntil ? HURRY.everyMs : every;
        await rest(reading.error?.isPassing ? EVERY_MS : Math.max(least, Math.round(share)), signal);
      }
    })();
    return reading;
  });
}

/**
 * @template {Call} C
 * @param {C} name
 * @param {Ask<C>} request
 * @param {Options} [options]
 * @returns {Reading<Answer<C>>}
 */
export function read(name, request, options) {
  return poll([name, request], (signal) => call(name, request, { signal }), options);
}

/**
 * As `read`, for a request that changes as the user types or turns pages. The last answer stays until the next comes.
 * @template {Call} C
 * @param {C} name
 * @param {Ask<C>} request
 * @param {Options} [options]
 * @returns {Reading<Answer<C>>}
 */
export function search(name, request, options) {
  /** @type {{ last?: Reading<Answer<C>> }} */
  const kept = retain(["last", place().region, token(), location.pathname, name, options], () => ({}));
  const reading = read(name, request, { ...options, delay: kept.last ? TYPING_MS : 0 });
  if (reading.value || reading.error) kept.last = reading;
  return kept.last ?? reading;
}
