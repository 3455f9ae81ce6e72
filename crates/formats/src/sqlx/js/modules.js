// CommonJS. Rust finds and reads the files.

import { host } from "./host.js";
import { path } from "./path.js";
import { session } from "./session.js";

/** @type {Map<string, { exports: unknown }>} */
const modules = new Map();

/**
 * A file that threw throws the same again, so that it is reported once and makes its actions once.
 * @type {Map<string, unknown>}
 */
const failures = new Map();

const core = { session, version: host.coreVersion };
const builtins = new Map(Object.entries({ path, "node:path": path, "@dataform/core": core, "@sqlanvil/core": core }));

/** @param {string} file */
export function load(file) {
  if (failures.has(file)) throw failures.get(file);
  const known = modules.get(file);
  if (known) return known.exports;

  const module = { exports: {}, filename: file };
  modules.set(file, module);
  /** @param {string} request */
  const require = (request) => builtins.get(request) ?? load(host.locate(file, String(request)));
  try {
    const source = host.load(file);
    const folder = file.slice(0, Math.max(file.lastIndexOf("/"), 0)) || ".";
    if (typeof source === "string") module.exports = JSON.parse(source);
    else if (typeof source === "function") source.call(module.exports, module.exports, require, module, file, folder);
    else define(source, source.wrapper(module.exports, require, module, file, folder));
  } catch (error) {
    failures.set(file, error);
    throw error;
  }
  return module.exports;
}

/**
 * Marks a file as broken after the fact, for a failure that JavaScript cannot catch.
 * @param {string} file
 * @param {unknown} error
 */
export function condemn(file, error) {
  failures.set(file, error);
}

/**
 * @param {Template} template
 * @param {ReturnType<Template["wrapper"]>} parts
 */
function define({ id, name, type, where, pre, post, inputs }, [config, values]) {
  /** @param {number} section */
  const callback = (section) => (/** @type {unknown} */ ctx) => host.splice(id, section, values(ctx, section));
  session.sqlxAction({
    site: id,
    sqlxConfig: { name, type, ...config },
    sqlContextable: callback(0),
    incrementalWhereContextable: where && callback(where),
    preOperationsContextable: pre && callback(pre),
    postOperationsContextable: post && callback(post),
    inputContextables: inputs ? inputs.map(([refName, section]) => ({ refName, contextable: callback(section) })) : [],
  });
}

/**
 * Makes an include a global that loads on first use, so that includes can use each other in any order.
 * @param {string} name
 * @param {string} file
 */
export function expose(name, file) {
  if (name in session || name === "dataform" || name === "sqlanvil") return;
  const visible = { configurable: true, enumerable: true };
  /** @param {unknown} value */
  const set = (value) => Reflect.defineProperty(globalThis, name, { ...visible, value, writable: true });
  Reflect.defineProperty(globalThis, name, { ...visible, get: () => load(file), set });
}
