import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { ENDLESS, eventually, launch, layeredModels, project } from "./harness.js";

let browser;
before(async () => {
  browser = await launch();
});
after(() => browser.close());

/** The test fails if the page throws, opens an alert, or asks for anything from elsewhere. */
async function open(t, served, route = "") {
  const page = await browser.newPage({ viewport: { width: 1400, height: 1000 } });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()) && dialog.dismiss());
  page.on("request", (request) => request.url().startsWith(served.url) || faults.push(request.url()));
  page.on("console", (message) => /Content Security|404/.test(message.text()) && faults.push(message.text()));
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`${served.url}/#/${route}`);
  const panel = page.locator("#panel");
  return Object.assign(page, {
    press: (name) => panel.getByRole("button", { name, exact: true }).click(),
    pick: (name) => page.getByRole("menuitem", { name }).click(),
    agree: (name) => page.getByRole("dialog").getByRole("button", { name }).click(),
    tab: (name) => page.getByRole("tab", { name }).click(),
    sees: (text) => panel.getByText(text).first().waitFor(),
    looks: (name, look) => page.locator(`#stage a[data-key="main.${name}"][data-look="${look}"]`).waitFor(),
    holds: (cells) => eventually(async () => assert.deepEqual(await page.locator(".body td").allTextContents(), cells)),
  });
}

const APPEND =
  "type: model\nincremental: true\nsql: SELECT '{{ if incremental }}more{{ else }}first{{ end }}' AS word\n";
const table = (sql) => `-- @materialize: true\n${sql}\n`;

test("an incremental refresh appends; a full one asks first, and can be undone", async (t) => {
  const page = await open(t, await project(t, { "models/log.yaml": APPEND }).serve(), "main.log");
  await page.press("Build now");
  await page.holds(["first"]);
  await page.press("Refresh");
  await page.pick("Incremental refresh");
  await page.holds(["first", "more"]);

  await page.press("Refresh");
  await page.pick("Full refresh");
  await page.agree("Cancel");
  await page.press("Refresh");
  await page.pick("Incremental refresh");
  await page.holds(["first", "more", "more"]);
  await page.press("Refresh");
  await page.pick("Full refresh");
  await page.agree("Full refresh");
  await page.holds(["first"]);

  await page.press("More actions");
  await page.pick("Restore");
  await page.agree("Restore");
  await page.holds(["first", "more", "more"]);
  await page.tab("Runs");
  await eventually(async () => assert.equal(await page.locator(".chart").first().locator(".slot").count(), 5));
});

test("a protected table is offered no full refresh", async (t) => {
  const files = { "definitions/kept.sqlx": 'config { type: "incremental", protected: true } SELECT 1 AS n' };
  const served = await project(t, files).serve();
  const page = await open(t, served, "main.kept");
  await page.press("Refresh");
  assert.match((await page.getByRole("menuitem").allTextContents()).join("|"), /^Incremental refresh[^|]*$/);
  const { error } = await served.api("jobs", { action: "refresh", models: ["kept"], full: true });
  assert.match(error.message, /protected/);
});

test("a failing partition shows its error, and is retried by itself", async (t) => {
  const model = `type: model
incremental: true
partitions: { sql: "SELECT i FROM src ORDER BY 1" }
sql: SELECT CAST(v AS int) AS n FROM src WHERE i = {{ .partition.i }}`;
  const served = project(t, { "models/parts.yaml": model });
  await served.query("create table src as from (values (1, '1'), (2, 'two'), (3, 'three')) v(i, v)");
  const page = await open(t, await served.serve(), "main.parts/partitions");
  await page.sees("Pending 3");
  await page.press("Refresh");
  await page.pick("Incremental refresh");
  await page.sees("Failed 2");
  await page.looks("parts", "failed");

  await served.query("update src set v = i::text");
  await page
    .getByRole("row", { name: /i = 2.*'two'/ })
    .getByRole("button", { name: "Retry" })
    .click();
  await page.sees("Loaded 2");
  assert.deepEqual(await served.query("select n from parts order by 1"), ["1", "2"]);
  await page.press("Retry all failed");
  await page.sees("Loaded 3");
  await page.looks("parts", "built");
});

test("a save builds, an error shows its line, and the rest keeps working", async (t) => {
  const served = await project(t).serve();
  const page = await open(t, served);
  await page.sees("No models in");
  served.save("models/a.sql", table("SELECT 1 AS n"));
  served.save("models/b.sql", table("SELECT n * 10 AS n FROM a"));
  await page.locator("#sidebar").getByRole("link", { name: /^b/ }).click();
  await page.holds(["10"]);
  served.save("models/a.sql", table("SELECT 2 AS n"));
  await page.holds(["20"]);

  served.save("models/bad.yaml", "type: model\nsql: SELECT 1\nincremental: perhaps\n");
  await page.looks("bad", "broken");
  served.save("models/b.sql", table("SELECT n,\n  nonesuch FROM a"));
  await page.sees("models/b.sql:3");
  await page.holds(["20"]);
  served.save("models/b.sql", table("SELECT n * 100 AS n FROM a"));
  await page.holds(["200"]);
  await page.keyboard.press("Escape");
  await page.sees("models/bad.yaml:3");
  rmSync(join(served.folder, "models/bad.yaml"));
  await page.sees("Nothing. Save a model");
});

test("a run is cancelled and leaves the old rows, which show meanwhile", async (t) => {
  const served = project(t, { "models/slow.sql": table("SELECT 1 AS n") });
  await served.run(["run"]);
  served.save("models/slow.sql", table(ENDLESS));
  const page = await open(t, await served.serve(), "main.slow/source");
  await page.looks("slow", "edited");
  await page.press("Refresh");
  await page.looks("slow", "running");
  await page.tab("Rows");
  await page.holds(["1"]);
  await page.press("Cancel");
  await page.looks("slow", "edited");
  assert.deepEqual(await served.query("from slow"), ["1"]);
});

test("markup in cells, names, descriptions and errors stays text", async (t) => {
  const [script, image] = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>"];
  const served = await project(t, {
    "definitions/t.sqlx": `config { type: "table", name: "${image}", description: "${script}", columns: { "${image}": "${script}" } }
      SELECT '${script}' AS "${image}"`,
    "definitions/e.sqlx": `config { type: "table" } SELECT error('${image}') AS n`,
  }).serve();
  await served.api("jobs?wait=true", { action: "refresh" });
  const page = await open(t, served);
  await page.locator(".line .muted", { hasText: image }).waitFor();
  await page.locator("#stage").getByRole("link", { name: image }).click();
  await page.holds([script]);
  await page.tab("Columns");
  await page.holds([image, "VARCHAR", script]);
  await page.tab("Source");
  await page.locator(".code.numbered", { hasText: script }).waitFor();
  await page.tab("Next run");
  await page.press("Full rebuild");
  await page.locator(".code", { hasText: script }).waitFor();
  assert.equal(await page.locator("body script, body img:not([src='icon.svg'])").count(), 0);
});

test("verify shows what differs, and a repair mends it", async (t) => {
  const served = project(t, {
    "definitions/t.sqlx": 'config { type: "incremental", uniqueKey: ["id"] } SELECT * FROM src',
  });
  await served.query("create table src as from (values (1, 'a'), (2, 'b')) v(id, v)");
  await served.run(["run"]);
  const page = await open(t, await served.serve(), "main.t/verify");
  await page.press("Verify now");
  await page.sees("equals a full rebuild");
  await served.query("delete from src where id = 1; update src set v = '<b>'");
  await page.press("Verify again");
  await page.sees("1 extra row, 1 changed row");
  await page.looks("t", "differs");
  assert.deepEqual(await page.locator("td.differs").allTextContents(), ["b", "<b>"]);
  await page.press("Repair…");
  await page.agree("Repair");
  await page.looks("t", "built");
  await page.tab("Rows");
  await page.holds(["2", "<b>"]);
});

test("a window model shows its periods, its next SQL and its state", async (t) => {
  const served = project(t, {
    "definitions/daily.sqlx": `config { type: "incremental", incrementKey: "day", incrementOffset: 1 }
      SELECT * FROM (SELECT DATE '2024-03-01' + n AS day FROM (VALUES (0), (0), (2), (3), (NULL)) v(n)) WHERE \${incrementCondition("day")}`,
    "models/marked.yaml": `${APPEND}state: { sql: "SELECT count(*) AS seen FROM marked" }`,
  });
  await served.run(["run"]);
  const page = await open(t, await served.serve(), "main.daily/periods");
  const periods = [
    ["04", "1", "Next window"],
    ["03", "1", "Next window"],
    ["02", "0", ""],
    ["01", "2", ""],
  ];
  await page.holds(periods.flatMap(([day, ...rest]) => [`2024-03-${day}`, ...rest]));
  await page.sees("1 row with no date");
  await page.tab("Next run");
  await page.sees("from 2024-03-03");
  await page.locator(".code", { hasText: "DELETE FROM" }).waitFor();
  await page.goto(`${served.url}/#/main.marked/state`);
  await page.holds(["seen", "1"]);
});

test("a large project is searched and refreshed by keyboard alone", async (t) => {
  const page = await open(t, await project(t, layeredModels(400)).serve());
  await page.looks("source_17", "new");
  await page.keyboard.press("/");
  await page.keyboard.type("source_17");
  await page.getByText("1 of 400 models").waitFor();
  await page.keyboard.press("Enter");
  await page.sees("Not built yet");
  await page.keyboard.press("r");
  await page.keyboard.press("Enter");
  await page.holds(["1"]);
  await page.locator(".node[aria-current]").waitFor();
  for (const key of ["g", "ArrowRight", "Enter"]) await page.keyboard.press(key);
  await page.locator("#panel h2", { hasText: /staging_/ }).waitFor();
});

test("the page asks for the token, and follows the command line's runs", async (t) => {
  const token = "a-token-for-this-test";
  const served = await project(t, { "models/log.yaml": APPEND }).serve([], { DRIPSTONE_TOKEN: token });
  const page = await open(t, served, "main.log");
  await page.getByLabel("Token", { exact: true }).fill(token);
  await page.agree("Open");
  await page.looks("log", "new");
  await served.run(["run"]);
  await page.looks("log", "built");
  await page.holds(["first"]);
});
