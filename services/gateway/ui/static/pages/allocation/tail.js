// The end of a task's log, as it grows.

import { decode, Failure, stream, token } from "../../core/api.js";
import { redraw, retain } from "../../core/live.js";
import { rest } from "../../core/read.js";

const FIRST_BYTES = 256 << 10;
export const MAX_LINES = 5000;
const MAX_LINE_LENGTH = 2000;
const RETRY_MS = 2000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: these are a terminal's colours and cursor moves.
const TERMINAL_CODES = /\x1b\[[\d;?]*[A-Za-z]|\r/g;

export class Tail {
  /** The last has not yet ended, and may be empty. */
  lines = [""];
  /** How many came before the first. */
  dropped = 0;
  /** Grows with each change. */
  revision = 0;
  /** @type {"opening" | "following" | "ended"} */
  state = "opening";
  /** @type {Failure | undefined} */
  error;
  #text = new TextDecoder();
  /** @type {api.LogPosition | undefined} */
  #position;

  /** @param {Ask<"AllocationService/StreamLogs">} which */
  static of(which) {
    return retain(["log", token(), which], (signal) => {
      const tail = new Tail();
      tail.#follow(which, signal);
      return tail;
    });
  }

  /**
   * @param {Ask<"AllocationService/StreamLogs">} which
   * @param {AbortSignal} signal
   */
  async #follow(which, signal) {
    while (!signal.aborted && this.state !== "ended") {
      // A tab that is hidden gives up its connection, which is one of only six, and later goes on where it left off.
      const hidden = new AbortController();
      document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
      const start = this.#position ? { resume: this.#position } : { tailBytes: FIRST_BYTES };
      const request = { ...which, ...start, follow: true };
      try {
        for await (const part of stream(
          "AllocationService/StreamLogs",
          request,
          AbortSignal.any([signal, hidden.signal]),
        )) {
          this.#add(part);
        }
        this.state = "ended";
      } catch (error) {
        if (!hidden.signal.aborted) this.error = Failure.of(error);
      }
      hidden.abort();
      redraw();
      await rest(RETRY_MS, signal);
    }
  }

  /** @param {api.StreamLogsResponse} part */
  #add({ data, position }) {
    const text = (this.lines.pop() ?? "") + this.#text.decode(decode(data), { stream: true });
    const lines = this.lines.concat(text.replace(TERMINAL_CODES, "").split("\n").flatMap(fold));
    this.dropped += Math.max(0, lines.length - MAX_LINES);
    this.lines = lines.slice(-MAX_LINES);
    this.#position = position;
    this.state = "following";
    this.error = undefined;
    this.revision += 1;
    redraw();
  }
}

/** @param {string} line */
function fold(line) {
  const pieces = Math.max(1, Math.ceil(line.length / MAX_LINE_LENGTH));
  return Array.from({ length: pieces }, (_, at) => line.slice(at * MAX_LINE_LENGTH, (at + 1) * MAX_LINE_LENGTH));
}
