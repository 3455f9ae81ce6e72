// The builders that `publish` and its siblings return. They only record what they are told: Rust checks it.

import { host, projectConfig } from "./host.js";

const ACTION_LIMIT = 100_000;

/**
 * Every action, in the order made. Rust knows each by its position.
 * @type {Action[]}
 */
export const created = [];

let ceiling = ACTION_LIMIT;

/** Each file has a limit of its own, so that one endless loop does not break the files after it. */
export function resetActionLimit() {
  ceiling = created.length + ACTION_LIMIT;
}

export class Action {
  /**
   * @param {Config} config
   * @param {Site} site
   */
  constructor(config, site) {
    if (created.length >= ceiling) {
      throw new RangeError(`the file defines more than the limit of ${ACTION_LIMIT} actions`);
    }
    /** @type {string} */
    this.kind = config.type;
    this.site = site;
    /** Each change as JSON, so that an object shared between actions is read as it was at the time. */
    this.changes = [JSON.stringify(config)];
    created.push(this);
  }

  /** @param {Config} config */
  config(config) {
    this.kind = config.type ?? this.kind;
    this.changes.push(JSON.stringify(config));
    return this;
  }

  /** The part of Dataform's internal record that packages read. */
  get proto() {
    const config = Object.assign({}, ...this.changes.map((change) => JSON.parse(change)));
    const assertionSchema = this.kind === "assertion" ? projectConfig.assertionSchema : undefined;
    const target = {
      schema: config.schema || config.dataset || assertionSchema || projectConfig.defaultSchema,
      name: config.name,
      database: config.database || config.project || projectConfig.defaultDatabase,
    };
    /** @type {ProxyHandler<Config>} */
    const recorded = { set: (_, key, value) => Boolean(this.config({ [key]: value })) };
    const { tags = [], disabled = false } = config;
    const fileName = host.fileName(this.site);
    return { type: this.kind, target: new Proxy(target, recorded), fileName, tags, disabled };
  }

  getTarget() {
    return { ...this.proto.target };
  }

  getFileName() {
    return host.fileName(this.site);
  }

  /** @param {boolean} value */
  setDependOnDependencyAssertions(value = true) {
    return this.config({ dependOnDependencyAssertions: value });
  }
}

export class Table extends Action {
  /**
   * @param {Config} config
   * @param {Site} site
   */
  constructor(config, site) {
    super(config, site);
    /** @type {Contextable} */
    this.contextableQuery = undefined;
    /** @type {Contextable} */
    this.contextableWhere = undefined;
    /** @type {Contextable[]} */
    this.contextablePreOps = config.preOperations ? [config.preOperations] : [];
    /** @type {Contextable[]} */
    this.contextablePostOps = config.postOperations ? [config.postOperations] : [];
  }

  /** @param {Config} config */
  config(config) {
    if (config.preOperations) this.preOps(config.preOperations);
    if (config.postOperations) this.postOps(config.postOperations);
    return super.config(config);
  }

  /** @param {Contextable} query */
  query(query) {
    this.contextableQuery = query;
    return this;
  }

  /** @param {Contextable} condition */
  where(condition) {
    this.contextableWhere = condition;
    return this;
  }

  /** @param {Contextable} statements */
  preOps(statements) {
    this.contextablePreOps.push(statements);
    return this;
  }

  /** @param {Contextable} statements */
  postOps(statements) {
    this.contextablePostOps.push(statements);
    return this;
  }
}

export class Operation extends Action {
  /** @type {Contextable} */
  contextableQueries;

  /** @param {Contextable} statements */
  queries(statements) {
    this.contextableQueries = statements;
    return this;
  }
}

export class Assertion extends Action {
  /** @type {Contextable} */
  contextableQuery;

  /** @param {Contextable} query */
  query(query) {
    this.contextableQuery = query;
    return this;
  }
}

export class Test extends Action {
  /** @type {Contextable} */
  contextableQuery;
  /** @type {[unknown, Contextable][]} */
  inputs = [];

  /**
   * @param {unknown} name
   * @param {Contextable} query
   */
  input(name, query) {
    this.inputs.push([name, query]);
    return this;
  }

  /** @param {Contextable} query */
  expect(query) {
    this.contextableQuery = query;
    return this;
  }
}

/**
 * Adds a chaining method for each config key.
 * @param {{ prototype: Action }} builder
 * @param {string[]} keys
 * @param {unknown} [bare] What a call with no argument sets.
 */
function addSetters(builder, keys, bare) {
  for (const key of keys) {
    /** @this {Action} */
    const setter = function (value = bare) {
      return this.config({ [key]: typeof value === "function" ? String(value) : value });
    };
    Object.assign(builder.prototype, { [key]: setter });
  }
}

addSetters(Action, ["database", "schema", "description", "columns", "tags", "dependencies", "jitCode"]);
addSetters(Action, ["disabled", "hermetic"], true);
addSetters(Table, ["type", "assertions", "uniqueKey"]);
addSetters(Table, ["bigquery", "postgres", "supabase", "mysql", "redshift", "snowflake", "sqldatawarehouse", "presto"]);
addSetters(Table, ["protected", "materialized"], true);
addSetters(Operation, ["hasOutput"], true);
addSetters(Test, ["dataset"]);
