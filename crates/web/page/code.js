// Source and SQL, coloured just enough to be scanned.

import { h } from "./dom.js";
import { number } from "./words.js";

const MOST_LINES = 5000;
const KEYWORDS =
  "all alter and as asc begin between by case cast config create cross def delete desc distinct drop else end except exists false filter from full group having if import in inner insert intersect interval into is join left like limit not null on or order outer over partition qualify replace return right select set table temp temporary then true union update using values view when where window with";
const TOKEN = new RegExp(
  [
    /(?<comment>--.*|\/\*[\s\S]*?\*\/|(?<=^|\s)(?:#|\/\/)(?:\s.*|$))/.source,
    /(?<template>\$\{.*?\}|\{\{.*?\}\}|\{%.*?%\})/.source,
    /(?<text>'(?:[^'\n]|'')*')|(?<quoted>"[^"\n]*")/.source,
    /(?<key>^[ \t]*[a-z_]\w*(?=:\s))/.source,
    /(?<literal>\b\d+(?:\.\d+)?\b)/.source,
    `(?<keyword>\\b(?:${KEYWORDS.replaceAll(" ", "|")})\\b)`,
  ].join("|"),
  "gim",
);

/** @param {string} text @param {{ numbered?: boolean, marks?: Map<number | null, string> }} options Classes, by line. */
export function code(text, { numbered = false, marks = new Map() } = {}) {
  const all = text.replace(/\n$/, "").split("\n");
  const shown = all
    .slice(0, MOST_LINES)
    .map((line) => (line.length > 10_000 ? `${line.slice(0, 10_000)}…` : line))
    .join("\n");
  /** @type {Child[][]} */
  const lines = [[]];
  /** @param {string} piece @param {string} [kind] */
  const add = (piece, kind) => {
    for (const [at, part] of piece.split("\n").entries()) {
      if (at) lines.push([]);
      lines[lines.length - 1].push(kind ? h("span", { class: `token-${kind}` }, part) : part);
    }
  };
  let done = 0;
  for (const match of shown.matchAll(TOKEN)) {
    add(shown.slice(done, match.index));
    add(match[0], Object.entries(match.groups ?? {}).find(([, part]) => part)?.[0]);
    done = match.index + match[0].length;
  }
  add(shown.slice(done));
  if (all.length > MOST_LINES) add(`\n… and ${number(all.length - MOST_LINES)} more lines`, "comment");
  return h(
    "pre",
    { class: numbered ? "code numbered" : "code" },
    lines.map((line, at) => h("div", { class: marks.get(at + 1) }, line, "\n")),
  );
}
