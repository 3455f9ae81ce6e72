// Pieces that several views share.

import { h, icon } from "./dom.js";
import { href, store } from "./store.js";
import { capital, clock, LOOKS, relative } from "./words.js";

/** @param {Look} look */
export const dot = (look) => h("span", { class: "dot", "data-look": look, "aria-hidden": "true" });

/** @param {Look} look @param {string} text */
export const badge = (look, text = LOOKS[look][0]) =>
  h("span", { class: "badge", "data-look": look }, h("span", { class: "dot" }), text);

/** @param {string} instant */
export const ago = (instant) => h("time", { datetime: instant, title: clock(instant) }, relative(instant));

setInterval(() => {
  for (const time of document.querySelectorAll("time")) time.textContent = relative(time.dateTime);
}, 15_000);

/**
 * @param {string} label @param {(event: MouseEvent) => unknown} onclick
 * @param {{ style?: string, icon?: import("./dom.js").Icon, disabled?: boolean, key?: string }} options
 */
export const button = (label, onclick, { style = "", disabled, key = label, ...options } = {}) =>
  h(
    "button",
    { type: "button", class: `button ${style}`, onclick, disabled, "data-key": key },
    options.icon && icon(options.icon),
    label,
  );

/** @param {import("./dom.js").Icon} name @param {string} label @param {(event: MouseEvent) => unknown} onclick */
export const iconButton = (name, label, onclick) =>
  h(
    "button",
    { type: "button", class: "button quiet square", "aria-label": label, title: label, onclick, "data-key": label },
    icon(name),
  );

/** @template {string | boolean} T @param {string} label @param {[T, string][]} options @param {T} chosen @param {(value: T) => void} choose */
export const segments = (label, options, chosen, choose) =>
  h(
    "div",
    { class: "segments", role: "group", "aria-label": label },
    options.map(([value, text]) =>
      h(
        "button",
        { type: "button", "aria-pressed": `${value === chosen}`, "data-key": `${value}`, onclick: () => choose(value) },
        text,
      ),
    ),
  );

/** @param {string} title @param {Child} text @param {Child} action */
export const empty = (title, text, action = null) =>
  h("div", { class: "empty" }, h("h3", {}, title), h("p", {}, prose(text)), action);

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", { class: "section" }, h("h3", {}, title), children);

/** Messages put names between backticks. @param {Child} text @returns {Child} */
export const prose = (text) =>
  typeof text === "string" ? text.split(/`([^`\n]+)`/).map((part, at) => (at % 2 ? h("code", {}, part) : part)) : text;

/** @param {string} text */
export const note = (text) => h("p", { class: "note" }, prose(capital(text)));

/** @param {Problem} problem @param {"error" | "warning"} level */
export function problemCard(problem, level = "error") {
  const owner = store.project.models.find((model) => problem.file && model.file === problem.file);
  const place = problem.file && `${problem.file}:${problem.line}`;
  return h(
    "div",
    { class: `problem ${level}` },
    h("p", { class: "message" }, prose(problem.message)),
    place && h(owner ? "a" : "span", { class: "place", href: owner && href(owner.name, "source") }, place),
    problem.code?.trim() && h("pre", {}, problem.code.trim()),
    problem.hints.map((hint) => h("p", { class: "hint" }, prose(capital(hint)))),
  );
}

/** A title that starts with `>` is that of a column of numbers. @param {Child[]} titles @param {Child[][]} rows */
export function grid(titles, rows) {
  const classes = titles.map((title) => typeof title === "string" && title.startsWith(">") && "number");
  const head = titles.map((title, at) => h("th", { class: classes[at] }, classes[at] ? `${title}`.slice(1) : title));
  const body = rows.map((row) =>
    h(
      "tr",
      {},
      row.map((cell, at) => h("td", { class: classes[at] }, cell)),
    ),
  );
  return h("table", { class: "grid" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}

/** @param {Table} table @param {(name: string) => Child} heading */
export function dataGrid({ columns, rows }, heading = (name) => name) {
  const head = columns.map((it) =>
    h("th", { class: it.number && "number" }, heading(it.name), h("small", {}, it.type)),
  );
  /** @param {string | null} text @param {number} at */
  const cell = (text, at) =>
    h(
      "td",
      { class: columns[at].number && "number", title: text && text.length > 40 && text },
      text ?? h("span", { class: "null" }, "NULL"),
    );
  const body = rows.map((row) => h("tr", {}, row.map(cell)));
  return h("table", { class: "grid data" }, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body));
}
