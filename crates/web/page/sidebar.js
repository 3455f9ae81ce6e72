// The list of models, and the search and status filter that narrow both it and the graph.

import { byId, fill, h, icon, rove, show } from "./dom.js";
import { href, lookOf, on, store, tell } from "./store.js";
import { dot } from "./widgets.js";
import { count, kindOf, LOOKS, number } from "./words.js";

/** @type {Map<string, HTMLElement>} */
let links = new Map();
/** @type {Status | undefined} */
let wanted;

const visible = () => [...links.values()].filter((link) => !link.hidden);

/** @param {KeyboardEvent} event */
function onSearchKey(event) {
  if (event.key === "ArrowDown") rove(event, visible(), "y");
  if (event.key === "Enter") {
    const typed = input.value.trim().toLowerCase();
    const exact = store.project.models.find((model) => model.label.toLowerCase() === typed);
    const link = [exact && links.get(exact.name), ...visible()].find((link) => link && !link.hidden);
    event.preventDefault();
    link?.focus();
    link?.click();
  }
  if (event.key === "Escape" && !input.value) input.blur();
}

const input = h("input", {
  type: "search",
  placeholder: "Search models",
  "aria-label": "Search models by name, file, kind or tag",
  spellcheck: "false",
  oninput: filter,
  onkeydown: onSearchKey,
});
const chips = h("div", { class: "chips", role: "group", "aria-label": "Filter by status" });
const list = h("div", {
  class: "list",
  onkeydown: (/** @type {KeyboardEvent} */ event) => rove(event, visible(), "y"),
});
const footer = h("p", { class: "tally", role: "status" });

/** @param {string} name */
const statusOf = (name) => store.standings.get(name)?.status ?? "unknown";

function filter() {
  const words = input.value.toLowerCase().split(/\s+/).filter(Boolean);
  /** @param {Model} model */
  const passes = (model) => {
    const tags = model.tags.map((tag) => `tag:${tag}`);
    const text = [model.name, model.file, model.kind, model.strategy, ...tags].join(" ").toLowerCase();
    return words.every((word) => text.includes(word)) && (!wanted || statusOf(model.name) === wanted);
  };
  const { models } = store.project;
  store.matches = words.length || wanted ? new Set(models.filter(passes).map((model) => model.name)) : undefined;
  for (const [name, link] of links) link.hidden = store.matches ? !store.matches.has(name) : false;
  const all = count(models.length, "model");
  footer.textContent = store.matches ? `${number(store.matches.size)} of ${all}` : all;
  list.dataset.empty =
    store.matches?.size === 0 ? "No model matches. Names, files, kinds and tag:NAME are searched." : "";
  markCurrent();
  tell("filter");
}

function drawChips() {
  const statuses = store.project.models.map((model) => statusOf(model.name));
  const tallies = /** @type {Status[]} */ (Object.keys(LOOKS))
    .map((status) => /** @type {const} */ ([status, statuses.filter((other) => other === status).length]))
    .filter(([status, models]) => (models && status !== "unknown") || status === wanted);
  /** @param {Status} status */
  const toggle = (status) => {
    wanted = wanted === status ? undefined : status;
    drawChips();
    filter();
  };
  show(chips, [tallies, wanted], () =>
    tallies.map(([status, models]) =>
      h(
        "button",
        {
          type: "button",
          "aria-pressed": `${status === wanted}`,
          "data-key": status,
          title: LOOKS[status][1],
          onclick: () => toggle(status),
        },
        dot(status),
        `${number(models)} ${status === "differs" && models > 1 ? "differ" : LOOKS[status][0].toLowerCase()}`,
      ),
    ),
  );
}

/** @param {string} name */
function paint(name) {
  const link = links.get(name);
  link?.setAttribute("data-look", lookOf(name));
  link?.setAttribute("title", `${name}: ${LOOKS[lookOf(name)][0].toLowerCase()}`);
}

/** The list is one stop for the Tab key. */
function markCurrent() {
  for (const link of list.querySelectorAll('[aria-current], [tabindex="0"]')) {
    link.removeAttribute("aria-current");
    link.setAttribute("tabindex", "-1");
  }
  const current = links.get(store.route.model ?? "");
  current?.setAttribute("aria-current", "page");
  (current && !current.hidden ? current : visible()[0])?.setAttribute("tabindex", "0");
  return current;
}

function drawList() {
  const order = new Intl.Collator("en", { numeric: true }).compare;
  /** @param {Model} model */
  const folderOf = (model) => model.file?.split("/").slice(0, -1).join("/") || ".";
  const sorted = store.project.models.toSorted(
    (a, b) => Number(a.kind === "assertion") - Number(b.kind === "assertion") || order(a.label, b.label),
  );
  const folders = [...Map.groupBy(sorted, folderOf)].sort(([a], [b]) => order(a, b));
  links = new Map();
  /** @param {Model} model */
  const link = (model) => {
    if (links.has(model.name)) return null;
    const element = h(
      "a",
      { href: href(model.name), tabindex: -1, "data-key": model.name },
      h("span", { class: "dot" }),
      h("span", { class: "name" }, model.label),
      h("small", {}, kindOf(model)),
    );
    links.set(model.name, element);
    paint(model.name);
    return element;
  };
  fill(
    list,
    folders.map(([folder, models]) => h("section", {}, h("h2", { title: folder }, folder), models.map(link))),
  );
  filter();
}

fill(byId("sidebar"), h("label", { class: "search" }, icon("search"), input, h("kbd", {}, "/")), chips, list, footer);
on(["project"], drawList);
on(["route"], () => markCurrent()?.scrollIntoView({ block: "nearest" }));
on(["news"], (changed) => {
  changed.forEach(paint);
  drawChips();
  if (wanted && changed.length) filter();
});
