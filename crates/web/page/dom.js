// Elements are only ever built here, from nodes and text, so nothing from a table or a file can become markup.

/**
 * Attributes that are `false` or missing are left out, and those that start with `on` are listeners.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number | boolean | null | undefined | ((event: never) => unknown)>} attributes
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), /** @type {EventListener} */ (value));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

/** @param {ParentNode} parent @param {Child} child */
function append(parent, child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child) parent.append(child);
}

/** @param {string} tag @param {Record<string, string>} attributes @param {Node[]} children */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces what `parent` holds. The focus moves to the new element with the same `data-key`.
 * @param {HTMLElement} parent @param {Child[]} children
 */
export function fill(parent, ...children) {
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const fragment = document.createDocumentFragment();
  append(fragment, children);
  parent.replaceChildren(fragment);
  const heir = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/** @type {WeakMap<HTMLElement, string>} */
const drawnFrom = new WeakMap();

/**
 * Fills `parent` unless it already shows these facts, so that nothing is replaced under the pointer for no reason.
 * @param {HTMLElement} parent @param {unknown} facts @param {() => Child} draw
 */
export function show(parent, facts, draw) {
  const text = JSON.stringify(facts);
  if (drawnFrom.get(parent) === text) return;
  drawnFrom.set(parent, text);
  fill(parent, draw());
}

/**
 * Lets the arrow keys, Home and End move the focus among `items`.
 * @param {KeyboardEvent} event @param {HTMLElement[]} items @param {"x" | "y"} axis
 */
export function rove(event, items, axis) {
  const [back, forth] = axis === "x" ? ["ArrowLeft", "ArrowRight"] : ["ArrowUp", "ArrowDown"];
  const at = items.indexOf(/** @type {HTMLElement} */ (document.activeElement));
  const to = { [back]: Math.max(at, 0) - 1, [forth]: at + 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  const item = items.at(to % items.length);
  item?.focus();
  return item;
}

const ICONS = {
  refresh: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1M12.5 1.5v3h-3",
  down: "m4 6 4 4 4-4",
  more: "M3 8h.5M7.75 8h.5M12.5 8h.5",
  search: "M12 7A5 5 0 1 1 2 7a5 5 0 0 1 10 0m-1.3 3.7L14 14",
  stop: "M4 4h8v8H4z",
  close: "m4 4 8 8m0-8-8 8",
  plus: "M3 8h10M8 3v10",
  minus: "M3 8h10",
  fit: "M2 6V2h4m4 0h4v4m0 4v4h-4m-4 0H2v-4",
  theme: "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2v12M8 5h5M8 8h6M8 11h5",
  keys: "M1.5 4h13v8.5h-13zM4 6.8h.2m2.4 0h.2m2.4 0h.2m2.4 0h.2M5 9.8h6",
  target: "M13 4c0 2.7-10 2.7-10 0s10-2.7 10 0v8c0 2.7-10 2.7-10 0V4m0 4c0 2.7 10 2.7 10 0",
  eye: "M1.5 8C4.5 2 11.5 2 14.5 8c-3 6-10 6-13 0M9.8 8a1.8 1.8 0 1 1-3.6 0 1.8 1.8 0 0 1 3.6 0",
  check: "m3 8.5 3.5 3.5L13 4.5",
  copy: "M5.5 5.5h8v8h-8zM2.5 10.5v-8h8",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: ICONS[name] }));
