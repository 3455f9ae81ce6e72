// The upper half of the page: which picture of the graph is shown, and its colours.

import { get, problemOf } from "../api.js";
import { byId, fill, h, show } from "../dom.js";
import { lineage, lookOf, modelNamed, on, store } from "../store.js";
import { empty, segments } from "../widgets.js";
import { kindOf, LOOKS, number, storesRows, written } from "../words.js";
import { diagram } from "./diagram.js";
import { map } from "./map.js";

/** With more models than this, the page opens on the map, and a model opens on its lineage. */
const LARGE = 80;

/** @typedef {"graph" | "map" | "lineage"} Mode */

const canvas = h("div", { class: "canvas" });
const modes = h("div", { class: "modes" });
/** What the user picked, without a model and with one. @type {(Mode | undefined)[]} */
const picked = [];
/** @type {Picture | undefined} */
let picture;
let drawnFrom = "";

/** @param {Model} model */
function subtitle(model) {
  const { progress, last_run: run } = store.standings.get(model.name) ?? {};
  const look = lookOf(model.name);
  if (progress) return `${number(progress[0])} of ${number(progress[1])} partitions`;
  if (look === "source") return "source";
  if (look !== "built" || !run) return `${kindOf(model)} · ${LOOKS[look][0].toLowerCase()}`;
  if (!storesRows(model.kind)) return model.kind === "assertion" ? "assertion · passed" : kindOf(model);
  const counts = [run.inserted, run.updated, run.deleted].filter(Boolean);
  const total = counts.reduce((sum, rows) => sum + rows, 0);
  return `${kindOf(model)} · ${counts.length > 1 ? `${number(total)} written` : total ? written(run) : "no change"}`;
}

/** @param {string} name */
function paint(name) {
  const [link, model] = [picture?.links.get(name), modelNamed(name)];
  if (!link || !model) return;
  link.dataset.look = lookOf(name);
  link.ariaLabel = link.title = `${name}: ${LOOKS[lookOf(name)][0].toLowerCase()}`;
  if (link.lastElementChild) link.lastElementChild.textContent = subtitle(model);
}

function mark() {
  if (!picture) return;
  const { links } = picture;
  const current = links.has(store.route.model ?? "") ? store.route.model : undefined;
  const stop = current ?? [...links.keys()].find((name) => store.matches?.has(name) ?? true);
  for (const [name, link] of links) {
    link.ariaCurrent = name === current ? "true" : null;
    link.tabIndex = name === stop ? 0 : -1;
    link.classList.toggle("unmatched", store.matches ? !store.matches.has(name) : false);
  }
  picture.select(current);
}

async function draw() {
  const { models } = store.project;
  const around = modelNamed(store.route.model)?.name;
  const slot = around ? 1 : 0;
  const mode = picked[slot] ?? (models.length <= LARGE ? "graph" : around ? "lineage" : "map");
  /** @param {Mode} mode */
  const pick = (mode) => {
    picked[slot] = mode;
    // Opening a model must not take away the graph in which it was found.
    if (mode === "graph") picked[1] = mode;
    draw();
  };
  /** @type {[Mode, string][]} */
  const options = [
    ["graph", "Graph"],
    ["map", "Map"],
  ];
  show(modes, [mode, slot], () =>
    segments("View", around ? [...options, ["lineage", "Lineage"]] : options, mode, pick),
  );
  byId("main").classList.toggle("bare", !models.length);

  const shape = models.map((model) => [model.name, model.parents]);
  const facts = JSON.stringify([mode, shape, mode === "lineage" && [...lineage(around ?? "")].sort()]);
  if (facts !== drawnFrom) {
    drawnFrom = facts;
    canvas.ariaBusy = "true";
    try {
      const next =
        mode === "map" ? map() : diagram(await get("layout", { around: mode === "lineage" ? around : undefined }));
      if (facts !== drawnFrom) return;
      picture = next;
      fill(canvas, picture.element);
    } catch (error) {
      [picture, drawnFrom] = [undefined, ""];
      fill(canvas, empty("The graph could not be drawn", problemOf(error).message));
    }
    canvas.ariaBusy = null;
  }
  for (const name of picture?.links.keys() ?? []) paint(name);
  mark();
}

function divider() {
  /** @param {number} percent */
  const resize = (percent) => {
    const share = `${Math.round(Math.max(10, Math.min(85, percent)))}`;
    byId("main").style.setProperty("--stage", `${share}%`);
    element.ariaValueNow = share;
  };
  const share = (y = byId("stage").getBoundingClientRect().bottom) => {
    const { top, height } = byId("main").getBoundingClientRect();
    return ((y - top) / height) * 100;
  };
  /** @type {HTMLElement} */
  const element = h("div", {
    class: "divider",
    role: "separator",
    tabindex: 0,
    "aria-label": "Height of the graph",
    "aria-valuenow": 36,
    onpointerdown: (/** @type {PointerEvent} */ event) => element.setPointerCapture(event.pointerId),
    onpointermove: (/** @type {PointerEvent} */ event) =>
      element.hasPointerCapture(event.pointerId) && resize(share(event.clientY)),
    onkeydown: (/** @type {KeyboardEvent} */ event) =>
      resize(share() + ({ ArrowUp: -5, ArrowDown: 5 }[event.key] ?? 0)),
  });
  return element;
}

fill(byId("stage"), modes, canvas, divider());
on(["project", "route"], draw);
on(["filter"], mark);
on(["news"], (changed) => changed.forEach(paint));
