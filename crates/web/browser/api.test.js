import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, renameSync, rmSync } from "node:fs";
import { get } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as pause } from "node:timers/promises";
import { ENDLESS, eventually, project } from "./harness.js";

const table = (sql) => `config { type: "table" }\n${sql}\n`;
const append = (value) => `config { type: "incremental" }\nSELECT ${value} AS n\n`;
const rowsOf = async (served, name) => (await served.api(`models/${name}/rows`))?.rows?.flat();
const holds = (served, name, cells) => eventually(async () => assert.deepEqual(await rowsOf(served, name), cells));
const isRunning = (served, name) =>
  eventually(async () => assert.equal((await served.api("state")).models[`main.${name}`].activity, "running"));

async function statusFor(served, headers, path = "/api/project") {
  const [response] = await once(get(served.url + path, { headers, agent: false }), "response");
  response.resume();
  return response.statusCode;
}

test("other sites and other names are refused", async (t) => {
  const served = await project(t).serve();
  const { port } = new URL(served.url);
  const asked = [
    [{ host: `localhost:${port}`, origin: `http://localhost:${port}` }, 200],
    [{ host: `rebound.example:${port}` }, 403],
    [{ host: `127.0.0.1.example:${port}` }, 403],
    [{ origin: "https://other.example" }, 403],
    [{ origin: "http://127.0.0.1:1" }, 403],
    [{ origin: "null" }, 403],
    [{ "sec-fetch-site": "cross-site" }, 403],
  ];
  for (const [headers, status] of asked)
    assert.equal(await statusFor(served, headers), status, JSON.stringify(headers));
  assert.equal(await statusFor(served, { host: "rebound.example" }, "/"), 403);
  assert.equal(existsSync(join(served.folder, "dripstone.duckdb")), false);
});

test("being reachable from elsewhere needs a token, which is then asked for", async (t) => {
  const [served, token] = [project(t), "a-token-for-this-test"];
  const refused = { code: 2, stderr: /token/ };
  await assert.rejects(served.run(["serve", "--port", "0", "--host", "0.0.0.0"]), refused);
  await assert.rejects(served.run(["serve", "--port", "0", "--allow-host", "data.example"]), refused);
  await assert.rejects(served.run(["serve", "--port", "0"], { DRIPSTONE_TOKEN: "short" }), refused);
  await served.serve(["--allow-host", "data.example"], { DRIPSTONE_TOKEN: token });
  assert.equal(await statusFor(served, {}), 401);
  assert.equal(await statusFor(served, { authorization: `Bearer ${token}x` }), 401);
  assert.equal(await statusFor(served, { authorization: `Bearer ${token}`, host: "data.example" }), 200);
});

test("a wrong request says what is wrong", async (t) => {
  const served = await project(t, { "definitions/orders.sqlx": table("SELECT 1 AS n") }).serve();
  const said = async (path, body) => JSON.stringify((await served.api(path, body)).error);
  assert.match(await said("models/ordres/rows"), /did you mean `orders`/);
  assert.match(await said("jobs", { action: "refresh", modles: ["orders"] }), /unknown field `modles`/);
  assert.match(await said("jobs", { action: "refresh", models: [] }), /empty/);
  assert.match(await said("jobs", { action: "restore" }), /one model/);
  assert.match(await said("jobs/7"), /no job 7/);
  await assert.rejects(served.run(["serve", "--port", new URL(served.url).port]), { code: 1, stderr: /--port/ });
});

test("quick saves are one, and neither a comment nor a file that comes back is an edit", async (t) => {
  const served = project(t, { "definitions/log.sqlx": append(0), "definitions/mark.sqlx": table("SELECT 0 AS n") });
  await served.run(["run"]);
  await served.serve();
  for (const value of [1, 2, 3]) served.save("definitions/log.sqlx", append(value));
  await holds(served, "log", ["0", "3"]);

  rmSync(join(served.folder, "definitions/log.sqlx"));
  await eventually(async () => assert.equal((await served.api("project")).models.length, 1));
  served.save("definitions/log.sqlx", `${append(3)}-- a remark`);
  served.save("definitions/wipe.sqlx", 'config { type: "operations" } DELETE FROM log');
  served.save("definitions/.mark.swp", table("SELECT 1 AS n"));
  renameSync(join(served.folder, "definitions/.mark.swp"), join(served.folder, "definitions/mark.sqlx"));
  await holds(served, "mark", ["1"]);
  await served.api("jobs?wait=true", { action: "refresh", models: ["mark"] });
  assert.deepEqual(await rowsOf(served, "log"), ["0", "3"]);
});

test("a save stops that model's query and no other, and what waited for it is still done", async (t) => {
  const served = await project(t, {
    "definitions/slow.sqlx": table(ENDLESS),
    "definitions/other.sqlx": table(ENDLESS),
    "definitions/reader.sqlx": table(`SELECT n + 1 AS n FROM \${ref("slow")}`),
  }).serve();
  const { id } = await served.api("jobs", { action: "refresh" });
  await Promise.all([isRunning(served, "slow"), isRunning(served, "other")]);
  served.save("definitions/slow.sqlx", table("SELECT 1 AS n"));
  await eventually(async () => assert.equal((await served.api(`jobs/${id}`)).done, 2));
  await isRunning(served, "other");
  served.save("definitions/other.sqlx", "config {");
  await holds(served, "reader", ["2"]);
});

test("a table is behind until it follows its input, and is skipped while that is unchanged", async (t) => {
  const served = project(t, {
    "definitions/log.sqlx": append(1),
    "definitions/total.sqlx": `config { type: "incremental", incrementalStrategy: "auto" } SELECT sum(n) AS n FROM \${ref("log")}`,
  });
  await served.run(["run"]);
  await served.serve();
  const refresh = async (name) =>
    (await served.api("jobs?wait=true", { action: "refresh", models: [name] })).reports[0];
  const status = async () => (await served.api("state")).models["main.total"].status;
  await refresh("log");
  assert.equal(await status(), "behind");
  await refresh("total");
  assert.equal((await refresh("total")).action, "skip");
  assert.deepEqual([await status(), await rowsOf(served, "total")], ["built", ["2"]]);
  await served.query("insert into log values (5)");
  await refresh("total");
  assert.deepEqual(await rowsOf(served, "total"), ["7"]);
});

test("Ctrl-C rolls back what is running", async (t) => {
  const served = await project(t, { "definitions/slow.sqlx": table(ENDLESS) }).serve();
  await served.api("jobs", { action: "refresh" });
  await isRunning(served, "slow");
  assert.equal(await served.stop(), 0);
  assert.deepEqual(await served.query("select 1 from duckdb_tables() where table_name = 'slow'"), []);
});

test("schedules and triggers fire, while the command line keeps working", async (t) => {
  const served = project(t, {
    "models/ticks.yaml": "type: model\nincremental: true\nsql: SELECT 1 AS n\nrefresh: { every: 1s, run_in_dev: true }",
    "models/unscheduled.sql": "SELECT 1 AS n",
    "copy.view.lkml":
      "view: copy { derived_table: { sql: SELECT n FROM src ;; sql_trigger_value: SELECT max(n) FROM src ;; } }",
  });
  await served.query("create table src as select 1 as n");
  await served.serve(["--poll", "1s"]);
  await holds(served, "copy", ["1"]);
  await served.query("update src set n = 2");
  await holds(served, "copy", ["2"]);
  await eventually(async () => assert.ok((await rowsOf(served, "ticks")).length >= 2));
  assert.equal(await rowsOf(served, "unscheduled"), undefined);
});

for (const [where, flags] of [
  ["with --no-watch", ["--no-watch"]],
  ["on PostgreSQL", ["--target", `${process.env.DRIPSTONE_TEST_POSTGRES}/postgres`]],
]) {
  test(`${where}, a save reaches no table, even through a schedule`, async (t) => {
    const model = (value) => `type: model\nsql: SELECT ${value} AS n\nrefresh: { every: 1h }`;
    const served = await project(t, { "models/guarded.yaml": model(1) }).serve([...flags, "--poll", "1s"]);
    await holds(served, "guarded", ["1"]);
    served.save("models/guarded.yaml", model(2));
    await pause(1800);
    assert.deepEqual(await rowsOf(served, "guarded"), ["1"]);
    assert.equal((await served.api("reload", {})).watching, false);
    await holds(served, "guarded", ["2"]);
  });
}

test("broken settings and another target leave the last good project in use", async (t) => {
  const served = await project(t, { "definitions/t.sqlx": table("SELECT 1 AS n") }).serve();
  const complains = (pattern) =>
    eventually(async () => assert.match(JSON.stringify((await served.api("state")).errors), pattern));
  served.save("dripstone.yaml", "\ntarget: [");
  await complains(/"file":"dripstone.yaml"/);
  served.save("dripstone.yaml", "target: other.duckdb");
  await complains(/another target/);
  assert.equal((await served.api("jobs?wait=true", { action: "refresh" })).status, "succeeded");
  assert.equal(existsSync(join(served.folder, "other.duckdb")), false);
});

test("no answer holds a secret", async (t) => {
  const served = await project(t, {
    "rill.yaml": "",
    ".env": "api_token=hunter2-hunter2",
    "models/leak.yaml": `type: model\nincremental: true\nsql: SELECT '{{ .env.api_token }}' AS v -- hunter2-hunter2\nstate: { sql: "SELECT max(v) AS v FROM leak" }`,
    "models/fails.sql": "-- @materialize: true\nSELECT CAST('{{ .env.api_token }}' AS int) AS n",
  }).serve();
  const answers = [await served.api("jobs?wait=true", { action: "refresh" }), await served.api("state")];
  for (const name of ["leak", "fails"]) {
    for (const part of ["", "/rows", "/plan", "/state", "/runs"])
      answers.push(await served.api(`models/${name}${part}`));
  }
  assert.deepEqual(await rowsOf(served, "leak"), ["***"]);
  assert.doesNotMatch(JSON.stringify(answers) + served.log, /hunter2/);
});
