// Drawing, and what is kept from one drawing to the next: a thing lives for as long as the page keeps asking for it.

/** @type {Map<string, { value: unknown, end: AbortController, isWanted: boolean }>} */
const retained = new Map();
let draw = () => {};
let isDue = false;

/** @param {() => void} drawPage */
export function startDrawing(drawPage) {
  draw = drawPage;
  redraw();
  // For the times that pages show as "5s ago".
  setInterval(redraw, 1000);
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(drawNow);
}

/** For when a field shows state that has just changed, and the next key must not find the old. */
export function drawNow() {
  isDue = false;
  for (const entry of retained.values()) entry.isWanted = false;
  draw();
  for (const [key, entry] of retained) {
    if (entry.isWanted) continue;
    entry.end.abort();
    retained.delete(key);
  }
}

/**
 * What `make` made for this key. Its signal is aborted after the first drawing that does not ask for it.
 * @template T
 * @param {unknown[]} key
 * @param {(signal: AbortSignal) => T} make
 * @returns {T}
 */
export function retain(key, make) {
  const name = JSON.stringify(key);
  let entry = retained.get(name);
  if (!entry) {
    const end = new AbortController();
    entry = { value: make(end.signal), end, isWanted: true };
    retained.set(name, entry);
  }
  entry.isWanted = true;
  return /** @type {T} */ (entry.value);
}
