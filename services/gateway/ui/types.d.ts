// The names that every module uses. `api` is in api.d.ts, which proto/typescript.py writes.

type Child = import("./static/core/dom.js").Tag | string | number | false | null | undefined | Child[];

interface Attributes {
  /** Tells an element from its like among its siblings. */
  key?: string | number;
  class?: string | false;
  /** Called whenever the element has been brought up to date. */
  drawn?: (element: Element) => void;
  onclick?: (event: MouseEvent) => void;
  onkeydown?: (event: KeyboardEvent) => void;
  oninput?: (event: Event & { target: HTMLInputElement }) => void;
  onsubmit?: (event: Event) => void;
  [name: string]: unknown;
}

type Tone = "good" | "warn" | "bad" | "busy" | "calm";

/** A job, a service or a variable. */
interface Named {
  namespace: string;
  id: string;
}

/** Neither is set until the first answer. Both are while the cluster can't be reached. */
interface Reading<T> {
  value?: T;
  error?: import("./static/core/api.js").Failure;
}

type Call = keyof api.Calls;
type Sparse<T> = T extends unknown[] ? T : T extends object ? { [K in keyof T]?: Sparse<T[K]> } : T;
type Ask<C extends Call> = Sparse<api.Calls[C]["request"]>;
type Answer<C extends Call> = api.Calls[C]["response"];
