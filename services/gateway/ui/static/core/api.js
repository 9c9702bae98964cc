// Calls of the gRPC API, through the gateway's bridge.

import { place } from "./place.js";

/** Longer than the gateway waits for a leader or for history. */
const PATIENCE_MS = 30_000;
/** A browser drops its requests whenever the machine's addresses change, as they do when a container starts on it. */
const RESENT_AFTER_MS = [100, 500];

export class Failure extends Error {
  /**
   * @param {number} status HTTP's, or 0 if the gateway did not answer.
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request could work in a moment. A change may then have taken effect. */
  get isPassing() {
    return this.status === 0 || this.status === 429 || this.status >= 500;
  }

  /** @param {unknown} error */
  static of(error) {
    return error instanceof Failure ? error : new Failure(0, "the gateway does not answer");
  }
}

/** Regions share no tokens, so each has its own, and is never sent another's. */
export function token(region = place().region) {
  return localStorage.getItem(`token ${region}`) ?? "";
}

/** @param {string} secret Empty to sign out. */
export function keepToken(secret) {
  const key = `token ${place().region}`;
  if (secret) localStorage.setItem(key, secret);
  else localStorage.removeItem(key);
}

/**
 * @typedef {object} Options
 * @property {AbortSignal} [signal]
 * @property {string} [region]
 * @property {string} [secret]
 * @property {boolean} [once] It is a change that has no request ID, so it must not be sent again.
 */

/** @param {() => Promise<Response>} attempt */
async function persist(attempt) {
  for (const ms of RESENT_AFTER_MS) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof TypeError)) throw error;
      await new Promise((wake) => setTimeout(wake, ms));
    }
  }
  return attempt();
}

/**
 * @param {Call} name
 * @param {object} request
 * @param {Options} options
 */
async function send(name, request, { signal, once, region = place().region, secret = token(region) }) {
  const headers = new Headers({ "content-type": "application/json" });
  if (secret) headers.set("authorization", `Bearer ${encodeURIComponent(secret)}`);
  if (region) headers.set("drover-region", encodeURIComponent(region));
  const attempt = () => fetch(`/ui/api/${name}`, { method: "POST", headers, body: JSON.stringify(request), signal });
  const response = await (once ? attempt() : persist(attempt));
  if (!response.ok) throw new Failure(response.status, await response.text());
  return response;
}

/**
 * @template {Call} C
 * @param {C} name
 * @param {Ask<C>} request
 * @param {Options} [options]
 * @returns {Promise<Answer<C>>}
 */
export async function call(name, request, options = {}) {
  const signal = AbortSignal.any([AbortSignal.timeout(PATIENCE_MS), ...(options.signal ? [options.signal] : [])]);
  return (await send(name, request, { ...options, signal })).json();
}

/**
 * @template {Call} C
 * @param {C} name
 * @param {Ask<C>} request
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Answer<C>>}
 */
export async function* stream(name, request, signal) {
  const reader = (await send(name, request, { signal })).body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader?.read(); part?.value !== undefined; part = await reader?.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop() ?? "";
    for (const message of lines.map((line) => JSON.parse(line))) {
      if (message.error) throw new Failure(message.error.status, message.error.message);
      yield message;
    }
  }
}

/** The last change, if nobody knows whether it took effect. */
let unsettled = { intent: "", requestId: "" };

/**
 * A call with a request ID, which is the same when the user tries again, so that it takes effect once.
 * @template {Call} C
 * @param {C} name
 * @param {Ask<C>} request
 */
export async function change(name, request) {
  const intent = JSON.stringify([place().region, name, request]);
  const requestId =
    unsettled.intent === intent ? unsettled.requestId : crypto.getRandomValues(new Uint32Array(4)).join("-");
  unsettled = { intent: "", requestId: "" };
  try {
    return await call(name, /** @type {Ask<C>} */ ({ ...request, requestId }));
  } catch (error) {
    if (Failure.of(error).isPassing) unsettled = { intent, requestId };
    throw error;
  }
}

/** Text as a `bytes` field. @param {string} text */
export function encode(text) {
  return btoa(Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join(""));
}

/** @param {string} field */
export function decode(field) {
  return Uint8Array.from(atob(field), (character) => character.charCodeAt(0));
}
