// The `dataform` and `sqlanvil` global.

import { Action, Assertion, Operation, Table, Test } from "./actions.js";
import { resolve } from "./context.js";
import { host, projectConfig } from "./host.js";

const here = () => new Error().stack ?? "";

/** @param {unknown} value */
const isConfig = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/** @param {unknown} value */
const configIn = (value) => (isConfig(value) ? /** @type {Config} */ (value) : {});

/**
 * @template {Action} T
 * @param {T} action
 */
function add(action) {
  session.actions.push(action);
  return action;
}

/**
 * @param {string} type An action that is listed in the graph but cannot run.
 * @returns {(config: Config) => Action}
 */
const unsupported = (type) => (config) => add(new Action({ ...config, type }, here()));

/** The functions that are also globals. */
export const api = {
  /**
   * @param {string} name
   * @param {any} [queryOrConfig]
   */
  publish(name, queryOrConfig) {
    const config = configIn(queryOrConfig);
    const table = add(new Table({ name, ...config, type: config.type ?? "view" }, here()));
    return isConfig(queryOrConfig) ? table : table.query(queryOrConfig);
  },

  /**
   * @param {string} name
   * @param {any} [queriesOrConfig]
   */
  operate(name, queriesOrConfig) {
    const operation = add(new Operation({ name, ...configIn(queriesOrConfig), type: "operations" }, here()));
    return isConfig(queriesOrConfig) ? operation : operation.queries(queriesOrConfig);
  },

  /**
   * @param {string} name
   * @param {any} [queryOrConfig]
   */
  assert(name, queryOrConfig) {
    const assertion = add(new Assertion({ name, ...configIn(queryOrConfig), type: "assertion" }, here()));
    return isConfig(queryOrConfig) ? assertion : assertion.query(queryOrConfig);
  },

  /** @param {Config} config */
  declare: (config) => add(new Action({ ...configIn(config), type: "declaration" }, here())),

  /** @param {string} name */
  test: (name) => new Test({ name, type: "test" }, here()),

  /** @param {string} path */
  getContents: (path) => host.contents(String(path)),

  /** Only `jitCode` reads this data, and an action that has it says that it cannot run. */
  jitData() {},

  notebook: unsupported("notebook"),
  rlsPolicy: unsupported("rlsPolicy"),
  realtimePublication: unsupported("realtimePublication"),
  wrapper: unsupported("wrapper"),
  vectorIndex: unsupported("vectorIndex"),
};

export const session = {
  ...api,
  projectConfig,
  /** @type {Action[]} */
  actions: [],

  /** @param {unknown[]} parts */
  resolve: (...parts) => resolve(parts, false),

  /** @param {Error | string} error */
  compileError: (error) => host.report(error instanceof Error ? error.message : String(error)),

  /** @param {string} name */
  finalizeDatabase: (name) => [name, projectConfig.databaseSuffix].filter(Boolean).join("_"),
  /** @param {string} name */
  finalizeSchema: (name) => [name, projectConfig.schemaSuffix].filter(Boolean).join("_"),
  /** @param {string} name */
  finalizeName: (name) => [projectConfig.tablePrefix, name].filter(Boolean).join("_"),

  /**
   * Every SQLX file comes through here, in Dataform's shape, since packages wrap this method.
   * @param {Config} parts
   */
  sqlxAction(parts) {
    const { sqlxConfig: config, sqlContextable: sql, site = here() } = parts;
    switch (config.type) {
      case "operations":
        add(new Operation(config, site)).queries(sql);
        break;
      case "assertion":
        add(new Assertion(config, site)).query(sql);
        break;
      case "declaration":
        add(new Action(config, site));
        break;
      case "test": {
        const test = new Test(config, site).expect(sql);
        for (const { refName, contextable } of parts.inputContextables ?? []) test.input(refName, contextable);
        break;
      }
      default: {
        const table = add(new Table(config, site)).query(sql).where(parts.incrementalWhereContextable);
        if (parts.preOperationsContextable) table.preOps(parts.preOperationsContextable);
        if (parts.postOperationsContextable) table.postOps(parts.postOperationsContextable);
      }
    }
  },
};
