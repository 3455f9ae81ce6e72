// Models as boxes and edges, where the server has placed them.

import { h, svg } from "../dom.js";
import { href, lineage, modelNamed, store } from "../store.js";
import { viewport } from "./viewport.js";

const HEIGHT = 44;
const GAP = 56;
/** With more edges than this, only those of the open model can be followed by eye. */
const DENSE = 300;

/** @param {Layout} layout @returns {Picture} */
export function diagram({ models, nodes, edges }) {
  const labels = models.map((name) => modelNamed(name)?.label ?? name);
  /** @type {number[]} */
  const widths = [];
  for (const [at, { column }] of nodes.entries()) {
    widths[column] = Math.max(widths[column] ?? 184, Math.min(280, 54 + labels[at].length * 7.2));
  }
  const lefts = [0];
  for (const width of widths) lefts.push(lefts[lefts.length - 1] + width + GAP);

  /** @param {Layout["edges"][0]} edge */
  function path({ from, to, through }) {
    const first = nodes[from].column;
    const stops = [...through.map((y, at) => ({ column: first + 1 + at, y })), nodes[to]];
    let [x, y] = [lefts[first] + widths[first], nodes[from].y];
    let d = `M${x} ${y}`;
    for (const stop of stops) {
      const middle = (x + lefts[stop.column]) / 2;
      d += `C${middle} ${y} ${middle} ${stop.y} ${lefts[stop.column]} ${stop.y}`;
      [x, y] = [lefts[stop.column] + widths[stop.column], stop.y];
      d += stop === nodes[to] ? "m-5 -3.5l5 3.5l-5 3.5" : `H${x}`;
    }
    return d;
  }

  const boxes = nodes.map(({ column, y }, at) => {
    const box = h(
      "a",
      { class: "node", href: href(models[at]), tabindex: -1, draggable: "false", "data-key": models[at] },
      h("span", { class: "dot" }),
      h("span", { class: "name" }, labels[at]),
      h("small"),
    );
    Object.assign(box.style, { left: `${lefts[column]}px`, top: `${y - HEIGHT / 2}px`, width: `${widths[column]}px` });
    return box;
  });
  const paths = edges.map(path);
  const marked = svg("path", { class: "marked" });
  const lines = svg("svg", { class: "edges", "aria-hidden": "true" }, svg("path", { d: paths.join("") }), marked);

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    const at = boxes.indexOf(/** @type {HTMLAnchorElement} */ (event.target));
    /** @param {number} sign */
    const inColumn = (sign) =>
      [...nodes.keys()].filter((it) => nodes[it].column === nodes[at].column && sign * (nodes[it].y - nodes[at].y) > 0);
    const next = {
      ArrowLeft: () => edges.filter((edge) => edge.to === at).map((edge) => edge.from),
      ArrowRight: () => edges.filter((edge) => edge.from === at).map((edge) => edge.to),
      ArrowUp: () => inColumn(-1),
      ArrowDown: () => inColumn(1),
    }[event.key];
    if (!next || event.altKey) return;
    event.preventDefault();
    /** @param {number} other */
    const distance = (other) =>
      Math.abs(nodes[other].y - nodes[at].y) + 99 * Math.abs(nodes[other].column - nodes[at].column);
    boxes[next().sort((a, b) => distance(a) - distance(b))[0]]?.focus({ preventScroll: true });
  }

  const onfocusin = (/** @type {FocusEvent} */ { target }) =>
    target instanceof HTMLElement && target.matches(":focus-visible") && view.reveal(target);
  const world = h("div", { class: edges.length > DENSE ? "world dense" : "world", onkeydown, onfocusin }, lines, boxes);
  const height = nodes.reduce((lowest, node) => Math.max(lowest, node.y), 0) + HEIGHT / 2;
  const view = viewport(world, lefts[lefts.length - 1] - GAP, height);
  const links = new Map(models.map((name, at) => [name, boxes[at]]));
  return {
    element: view.element,
    links,
    select(name) {
      const related = lineage(name ?? "");
      const isMarked = edges.map(({ from, to }) => related.has(models[from]) && related.has(models[to]));
      marked.setAttribute("d", paths.filter((_, at) => isMarked[at]).join(""));
      const box = links.get(name ?? "") ?? boxes.find((box) => store.matches?.has(box.dataset.key ?? ""));
      if (box) view.reveal(box);
    },
  };
}
