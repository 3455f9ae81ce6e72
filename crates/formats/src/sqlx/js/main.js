// Sets up the globals that a project sees, and exports what Rust calls.

import { created, resetActionLimit } from "./actions.js";
import * as context from "./context.js";
import { host } from "./host.js";
import * as modules from "./modules.js";
import { api, session } from "./session.js";

export { condemn, expose } from "./modules.js";

/** @param {unknown[]} values */
function log(...values) {
  /** @param {unknown} value */
  const show = (value) => {
    try {
      return typeof value === "object" && !(value instanceof Error) ? JSON.stringify(value) : String(value);
    } catch {
      return "[object]";
    }
  };
  host.log(values.map(show).join(" "));
}

Object.assign(globalThis, api, {
  dataform: session,
  sqlanvil: session,
  global: globalThis,
  process: { env: {} },
  console: { log, info: log, warn: log, error: log, debug: log },
});

// Deep enough to see the project's own file behind a package's calls.
Object.assign(Error, { stackTraceLimit: 64 });

/** @param {number} index */
const action = (index) => /** @type {import("./actions.js").Action} */ (created[index]);

/** @param {string} file */
export function load(file) {
  resetActionLimit();
  modules.load(file);
}

export const count = () => created.length;

/** @param {number} index */
export const site = (index) => action(index).site;

/** @param {number} index */
export const changes = (index) => action(index).changes;

/** @param {number} index */
export const changeCount = (index) => action(index).changes.length;

/** @param {number} index */
export const evaluate = (index) => context.evaluate(action(index));

/**
 * @param {number} test
 * @param {number | undefined} subject
 * @param {string} quote
 */
export const evaluateTest = (test, subject, quote) =>
  context.evaluateTest(action(test), subject === undefined ? undefined : action(subject), quote);
