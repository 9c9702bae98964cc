// Pages describe their elements, and this brings the document into line, keeping focus, scroll and selection.
// A string is always text: nothing here parses HTML.

const SVG = "http://www.w3.org/2000/svg";
/** What a user changes in a field, and so must be compared with the field itself. */
const LIVE_PROPERTIES = ["value", "checked"];

export class Tag {
  /**
   * @param {string} selector
   * @param {Attributes} attributes
   * @param {Child} children
   */
  constructor(selector, attributes, children) {
    this.selector = selector;
    this.attributes = attributes;
    this.children = children;
  }
}

/**
 * Describes an element, as in `h("a.button", { href }, "Text")`. The attributes may be left out.
 * @param {string} selector
 * @param {Attributes | Child} [first]
 * @param {...Child} rest
 */
export function h(selector, first, ...rest) {
  const isAttributes = typeof first === "object" && first !== null && !Array.isArray(first) && !(first instanceof Tag);
  return isAttributes ? new Tag(selector, first, rest) : new Tag(selector, {}, [first, rest]);
}

/** @typedef {{ item: Tag | string, node: Element | Text }} Shown */
/** @type {WeakMap<Element, Shown[]>} */
const shown = new WeakMap();

/**
 * @param {Element} parent
 * @param {Child} children
 */
export function render(parent, children) {
  /** @type {Map<string, Shown[]>} */
  const spare = Map.groupBy((shown.get(parent) ?? []).toReversed(), ({ item }) => identity(item));
  const pairs = flatten(children, []).map((item) => ({ item, old: spare.get(identity(item))?.pop() }));
  for (const { node } of [...spare.values()].flat()) node.remove();

  let next = parent.firstChild;
  const now = pairs.map(({ item, old }) => {
    const node = old?.node ?? create(item, parent);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    if (item !== old?.item) update(node, item, old?.item);
    return { item, node };
  });
  shown.set(parent, now);
}

/**
 * @param {Child} child
 * @param {(Tag | string)[]} into
 */
function flatten(child, into) {
  if (Array.isArray(child)) for (const inner of child) flatten(inner, into);
  else if (child instanceof Tag) into.push(child);
  else if (child || child === 0) into.push(String(child));
  return into;
}

/** @param {Tag | string} item */
function identity(item) {
  return item instanceof Tag ? `${item.selector} ${item.attributes.key ?? ""}` : "";
}

/**
 * @param {Tag | string} item
 * @param {Element} parent
 */
function create(item, parent) {
  if (!(item instanceof Tag)) return document.createTextNode("");
  const [name = ""] = item.selector.split(".");
  return name === "svg" || parent.namespaceURI === SVG
    ? document.createElementNS(SVG, name)
    : document.createElement(name);
}

/**
 * @param {Element | Text} node
 * @param {Tag | string} item
 * @param {Tag | string | undefined} old
 */
function update(node, item, old) {
  if (node instanceof Text || !(item instanceof Tag)) {
    node.textContent = String(item);
    return;
  }
  const [before, after] = [old instanceof Tag ? attributesOf(old) : {}, attributesOf(item)];
  for (const name of Object.keys({ ...before, ...after })) {
    if (before[name] !== after[name]) set(node, name, after[name]);
  }
  render(node, item.children);
  for (const name of LIVE_PROPERTIES) {
    const value = item.attributes[name];
    if (value !== undefined && Reflect.get(node, name) !== value) Reflect.set(node, name, value);
  }
  item.attributes.drawn?.(node);
}

/**
 * @param {Tag} tag
 * @returns {Record<string, unknown>}
 */
function attributesOf({ selector, attributes }) {
  const { key: _key, drawn: _drawn, value: _value, checked: _checked, ...plain } = attributes;
  return { ...plain, class: [...selector.split(".").slice(1), plain.class].filter(Boolean).join(" ") || undefined };
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value);
  // The page's policy forbids the attribute, and allows this.
  else if (name === "style") /** @type {HTMLElement} */ (element).style.cssText = String(value ?? "");
  else if (value === undefined || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}
