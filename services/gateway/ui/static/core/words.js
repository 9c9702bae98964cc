// Numbers, sizes and times as people read them.

import { h } from "./dom.js";

const WHOLE = new Intl.NumberFormat("en");
const BRIEF = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

/** @param {number} count */
export function number(count) {
  return WHOLE.format(count);
}

/**
 * @param {number} count
 * @param {string} one
 */
export function counted(count, one, many = `${one}s`) {
  return `${number(count)} ${count === 1 ? one : many}`;
}

/**
 * @param {number} amount
 * @param {number} step
 * @param {string[]} units
 */
function scaled(amount, step, units) {
  const power = Math.max(0, Math.min(units.length - 1, Math.floor(Math.log(amount) / Math.log(step))));
  return `${power ? BRIEF.format(amount / step ** power) : number(Math.round(amount))}\u00a0${units[power]}`;
}

/** @param {number} count */
export function bytes(count) {
  return scaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB", "PiB"]);
}

/** @param {number} count */
export function mebibytes(count) {
  return scaled(count, 1024, ["MiB", "GiB", "TiB", "PiB"]);
}

/** @param {number} count */
export function megahertz(count) {
  return scaled(count, 1000, ["MHz", "GHz", "THz"]);
}

/** @param {api.Resources} resources */
export function cpuAndMemory({ cpuMhz, memoryMb }) {
  return `${megahertz(cpuMhz)} · ${mebibytes(memoryMb)}`;
}

/** @param {number} ms */
export function span(ms) {
  const seconds = Math.floor(ms / 1000);
  /** @type {(large: number, unit: string, small: number, subunit: string) => string} */
  const two = (large, unit, small, subunit) =>
    `${Math.floor(large)}${unit}${small >= 1 && large < 10 ? ` ${Math.floor(small)}${subunit}` : ""}`;
  if (seconds < 1) return `${Math.max(0, Math.round(ms))}ms`;
  if (seconds < 10) return `${Math.floor(ms / 100) / 10}s`;
  if (seconds < 60) return `${seconds}s`;
  if (seconds < 3600) return two(seconds / 60, "m", seconds % 60, "s");
  if (seconds < 86400) return two(seconds / 3600, "h", (seconds / 60) % 60, "m");
  return two(seconds / 86400, "d", (seconds / 3600) % 24, "h");
}

/** In milliseconds, or NaN if there is none. @param {string | undefined} time */
export function moment(time) {
  return Date.parse(time ?? "");
}

/** With the day, unless that is today. @param {number} ms */
export function clock(ms) {
  const isToday = new Date(ms).toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(ms) : `${DAY.format(ms)} ${CLOCK.format(ms)}`;
}

/** As "5m ago" or "in 5m". @param {string | undefined} time */
export function relative(time) {
  if (!time) return undefined;
  const ms = Date.now() - moment(time);
  const [roughly] = span(1000 * Math.floor(Math.abs(ms) / 1000)).split(" ");
  const text = Math.abs(ms) < 1000 ? "now" : ms > 0 ? `${roughly} ago` : `in ${roughly}`;
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, text);
}

/**
 * @param {string} host
 * @param {number} port Zero is none.
 */
export function hostAndPort(host, port) {
  if (port === 0) return host;
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** @param {string} id */
export function short(id) {
  return id.slice(0, 8);
}

/** @param {string} text */
export function capital(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** The last word of an enum's value: "batch" of JOB_TYPE_BATCH. @param {string} value */
export function word(value) {
  return value.slice(value.lastIndexOf("_") + 1).toLowerCase();
}

/**
 * For a style: what share of `whole` that is.
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole) {
  return `${whole > 0 ? Math.max(0, Math.min(100, (100 * part) / whole)).toFixed(3) : 0}%`;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} amount
 */
export function sum(items, amount) {
  return items.reduce((total, item) => total + amount(item), 0);
}

/** The gateway's messages put commands in backticks. @param {string} text */
export function prose(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? h("code", part) : part));
}
