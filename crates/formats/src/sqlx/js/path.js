// Node's `path`, for forward slashes, with the project's folder as the root.

/** @param {string} text */
function normalize(text) {
  const isAbsolute = text.startsWith("/");
  /** @type {string[]} */
  const parts = [];
  for (const part of text.split("/")) {
    if (part === ".." && parts.length > 0 && parts.at(-1) !== "..") parts.pop();
    else if (part !== "" && part !== "." && !(part === ".." && isAbsolute)) parts.push(part);
  }
  const body = parts.join("/") + (parts.length > 0 && text.endsWith("/") ? "/" : "");
  return isAbsolute ? `/${body}` : body || ".";
}

/** @param {string} text */
const trimSlashes = (text) => text.replace(/(.)\/+$/, "$1");

/** @param {string[]} parts */
const join = (...parts) => normalize(parts.filter(Boolean).join("/"));

/** @param {string[]} parts */
function resolve(...parts) {
  const start = parts.findLastIndex((part) => part.startsWith("/"));
  return trimSlashes(join(...parts.slice(Math.max(start, 0))));
}

/** @param {string} text */
function dirname(text) {
  const end = trimSlashes(text).lastIndexOf("/");
  return end < 0 ? "." : text.slice(0, end) || "/";
}

/**
 * @param {string} text
 * @param {string} [ending]
 */
function basename(text, ending) {
  const name = trimSlashes(text).split("/").at(-1) ?? "";
  return ending && name !== ending && name.endsWith(ending) ? name.slice(0, -ending.length) : name;
}

/** @param {string} text */
function extname(text) {
  const name = basename(text);
  const dot = name.lastIndexOf(".");
  return dot > 0 ? name.slice(dot) : "";
}

/**
 * @param {string} from
 * @param {string} to
 */
function relative(from, to) {
  const [start = [], end = []] = [from, to].map((text) => join("/", text).split("/").filter(Boolean));
  let shared = 0;
  while (shared < start.length && start[shared] === end[shared]) shared += 1;
  return [...start.slice(shared).map(() => ".."), ...end.slice(shared)].join("/");
}

/** @param {string} text */
function parse(text) {
  const ext = extname(text);
  const dir = text.includes("/") ? dirname(text) : "";
  return { root: text.startsWith("/") ? "/" : "", dir, base: basename(text), ext, name: basename(text, ext) };
}

/** @param {string} text */
const isAbsolute = (text) => text.startsWith("/");

const functions = { sep: "/", basename, dirname, extname, isAbsolute, join, normalize, parse, relative, resolve };
export const path = { ...functions, posix: functions };
