// The `ctx` that callbacks receive, and the order in which they run.

import { Operation, Table, Test } from "./actions.js";
import { host } from "./host.js";

/** @typedef {import("./actions.js").Action & { contextableQuery?: Contextable }} Action */

/**
 * Callbacks run one at a time, so one context serves them all.
 * @type {any}
 */
let current;
let isIncremental = false;

/**
 * @param {any[]} parts The arguments of `ref`.
 * @returns {Reference}
 */
function toReference(parts) {
  const [first] = parts;
  if (parts.length === 1 && Array.isArray(first)) return toReference(first);
  if (parts.length === 1 && typeof first?.name === "string") {
    return { ...first, database: first.database ?? first.project, schema: first.schema ?? first.dataset };
  }
  if (parts.length < 1 || parts.length > 3 || parts.some((part) => typeof part !== "string")) {
    const given = parts.map((part) => JSON.stringify(part) ?? "undefined").join(", ");
    throw new TypeError(`expected a name, a schema and a name, or { database, schema, name }, but got (${given})`);
  }
  const [name, schema, database] = parts.toReversed();
  return { database, schema, name };
}

/**
 * @param {unknown[]} parts
 * @param {boolean} depend
 */
export function resolve(parts, depend) {
  if (parts.length === 1 && typeof parts[0] === "string") return host.resolve("", "", parts[0], depend, undefined);
  const { database, schema, name, includeDependentAssertions } = toReference(parts);
  return host.resolve(String(database || ""), String(schema || ""), name, depend, includeDependentAssertions);
}

/** @type {Record<string, (...args: any[]) => unknown>} */
const context = {
  ref: (...parts) => resolve(parts, true),
  resolve: (...parts) => resolve(parts, false),
  self: () => host.own("self"),
  name: () => host.own("name"),
  schema: () => host.own("schema"),
  database: () => host.own("database"),
  when: (condition, ifTrue, ifFalse = "") => (condition ? ifTrue : ifFalse),
  incremental: () => isIncremental,
  incrementCondition: (expression) => {
    if (typeof expression !== "string" || !expression.trim()) {
      throw new TypeError('incrementCondition needs the expression to filter on, as in incrementCondition("o.ts")');
    }
    return host.incrementCondition(expression);
  },
  apply: (value) => (typeof value === "function" ? value(context) : value),
};

const mutators = [
  ...["config", "type", "where", "preOps", "postOps", "disabled", "dependencies", "tags"],
  ...["description", "columns", "hasOutput", "bigquery", "redshift", "sqldatawarehouse"],
];
for (const name of mutators) {
  context[name] = (value) => {
    if (!current?.[name]) throw new TypeError(`${name}() does not apply to this type of action`);
    current[name](value);
    return "";
  };
}

/**
 * @param {Contextable} value
 * @param {object} ctx
 * @returns {string[]}
 */
function statements(value, ctx) {
  if (typeof value === "string") return [value];
  if (typeof value === "function") return statements(value(ctx), ctx);
  if (value === undefined || value === null) return [];
  if (Array.isArray(value)) {
    return value.length === 1 ? statements(value[0], ctx) : value.flatMap((item) => statements(item, ctx));
  }
  throw new TypeError(
    `SQL must be text, but this gave ${typeof value === "object" ? "an object" : `a ${typeof value}`}`,
  );
}

/**
 * Runs an action's callbacks in Dataform's order, which shows when they keep count or call `ctx.preOps`.
 * @param {Action} action
 * @returns {string[][]} The statements, then for a table its pre- and post-operations,
 *   then for an incremental one the same three again and its filter.
 */
export function evaluate(action) {
  current = action;
  isIncremental = false;
  if (action instanceof Operation) return [statements(action.contextableQueries, context)];
  const query = statements(action.contextableQuery, context);
  if (!(action instanceof Table)) return [query];

  /** @type {string[][]} */
  let later = [];
  if (action.kind === "incremental") {
    isIncremental = true;
    later = [statements(action.contextableQuery, context), ...operations(action)];
    isIncremental = false;
    later.push(statements(action.contextableWhere, context));
  }
  return [query, ...operations(action), ...later];
}

/** @param {Table} table */
function operations(table) {
  const { contextablePreOps: pre, contextablePostOps: post } = table;
  return [pre.length ? statements(pre, context) : [], post.length ? statements(post, context) : []];
}

/**
 * @param {Action} test
 * @param {Action | undefined} subject Missing when its SQL is plain text.
 * @param {string} quote What stands around a name.
 * @returns {string[][]} The expected rows, and the subject's query over the test's inputs: as Dataform spells it, then
 *   as it is run. Last, its pre-operations.
 */
export function evaluateTest(test, subject, quote) {
  current = undefined;
  isIncremental = false;
  /** @param {unknown[]} parts */
  const identify = (parts) => {
    const { database, schema, name } = toReference(parts);
    return host.identify(String(database || ""), String(schema || ""), name);
  };
  const inputs = new Map(test instanceof Test ? test.inputs.map(([name, query]) => [identify([name]), query]) : []);
  /** @param {unknown[]} parts */
  const ref = (...parts) => {
    const table = identify(parts);
    if (!inputs.has(table)) {
      throw new Error(`the test has no input for \`${toReference(parts).name}\``);
    }
    return `(${statements(inputs.get(table), context).join("")})\ufdd2${toReference(parts).name}\ufdd3`;
  };
  const blank = [...mutators, "self", "name", "schema", "database"].map((name) => [name, () => ""]);
  const mocked = { ...context, ...Object.fromEntries(blank), ref, resolve: ref, incrementCondition: () => "TRUE" };
  mocked.apply = (/** @type {unknown} */ value) => (typeof value === "function" ? value(mocked) : value);
  const actual = statements(subject?.contextableQuery, mocked);
  // A pre-operation that changes a table is not run, so there a table without an input needs only some name.
  /** @param {unknown[]} parts */
  const anyRef = (...parts) =>
    inputs.has(identify(parts)) ? ref(...parts) : `no_input_for_${toReference(parts).name}`;
  const lenient = { ...mocked, ref: anyRef, resolve: anyRef, self: () => "no_input_for_self" };
  const before = subject instanceof Table ? statements(subject.contextablePreOps, lenient) : [];
  const expected = statements(test.contextableQuery, context);
  const aliased = (/** @type {string} */ sql) => withAliases(sql, quote);
  return [expected, actual.map(withoutNames), actual.map(aliased), before.map(aliased)];
}

// Unicode sets these aside for a program's own use. They enclose the name of the table that an input stands for.
const INPUT_NAME = /\ufdd2([^\ufdd3]*)\ufdd3/g;
const NO_ALIAS =
  /^(\s|--.*|\/\*[\s\S]*?\*\/)*($|[,);]|(where|group|having|window|qualify|order|limit|offset|fetch|union|intersect|except|join|inner|left|right|full|cross|natural|on|using|select)\b)/i;

/** @param {string} sql */
function withoutNames(sql) {
  return sql.replace(INPUT_NAME, "");
}

/**
 * A table is known by its name unless it has an alias, and PostgreSQL 15 wants one for every subquery.
 * @param {string} sql
 * @param {string} quote
 */
function withAliases(sql, quote) {
  return sql.replace(INPUT_NAME, (marker, name, offset) =>
    NO_ALIAS.test(sql.slice(offset + marker.length))
      ? ` AS ${quote}${name.replaceAll(quote, quote + quote)}${quote}`
      : "",
  );
}
