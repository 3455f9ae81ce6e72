// What is shown while no model is open: what needs attention, and what has been done.

import { cancel, start } from "./actions.js";
import { get, problemOf } from "./api.js";
import { code } from "./code.js";
import { fill, h, show } from "./dom.js";
import { jobLook } from "./header.js";
import { href, lookOf, modelNamed, modelsThatLook, store } from "./store.js";
import { ago, button, dot, empty, grid, problemCard, prose, section } from "./widgets.js";
import { capital, count, duration, jobResult, jobTitle, number, outcome, storesRows, tally, written } from "./words.js";

const MOST_LISTED = 50;

const attention = h("div");
const activity = h("div");
const latest = h("div");
export const overview = h("div", { class: "overview" }, h("div", {}, attention, latest), activity);

/** @param {string} name @param {string} [tab] */
const modelLink = (name, tab) =>
  h("a", { class: "link", href: href(name, tab), "data-key": name, title: name }, modelNamed(name)?.label ?? name);

/** @template T @param {T[]} items @param {(item: T) => Child} draw */
const some = (items, draw) => [
  items.slice(0, MOST_LISTED).map(draw),
  items.length > MOST_LISTED && h("p", { class: "muted" }, `and ${number(items.length - MOST_LISTED)} more`),
];

/** @param {Model[]} models @param {Look} look @param {string} text @param {string} verb */
function offer(models, look, text, verb) {
  const act = () =>
    start({ action: "refresh", models: models.map((model) => model.name), downstream: look === "behind" });
  const said = `${count(models.length, "model")} ${models.length === 1 ? "is" : "are"} ${text}`;
  return (
    models.length > 0 &&
    h(
      "div",
      { class: "line" },
      dot(look),
      h("span", { class: "grow" }, said),
      button(verb, act, { style: look === "new" ? "primary" : "", key: look }),
    )
  );
}

function drawAttention() {
  const { errors, warnings, watching } = store.project;
  const [failed, fresh, edited, behind] = /** @type {Look[]} */ (["failed", "new", "edited", "behind"]).map((look) =>
    modelsThatLook(look),
  );
  const differing = modelsThatLook("differs");
  const isSettled = !modelsThatLook("queued", "running", "unknown").length;
  /** @param {Model} model */
  const why = ({ name }) => {
    const { failed_partitions: parts, last_run: run } = store.standings.get(name) ?? {};
    return parts ? `${count(parts, "partition")} failed` : (run?.reason ?? "");
  };
  const facts = [
    errors,
    warnings,
    isSettled,
    failed.map(why),
    [failed, differing, fresh, edited, behind].map((models) => models.map((it) => it.name)),
  ];
  show(attention, facts, () => {
    const calm = watching
      ? "Save a model's file, and it is refreshed here."
      : "Files are not watched. Reload them after an edit.";
    const isCalm = ![errors, failed, differing, fresh, edited, behind].some((list) => list.length);
    return section(
      "Needs attention",
      isCalm &&
        h(
          "div",
          { class: "line" },
          dot(isSettled ? "built" : "running"),
          h("span", {}, isSettled ? `Nothing. ${calm}` : "Nothing so far."),
        ),
      some(errors, (error) => problemCard(error)),
      some(failed, (model) =>
        h(
          "div",
          { class: "line" },
          dot(lookOf(model.name)),
          modelLink(model.name),
          h("span", { class: "muted grow" }, prose(why(model))),
        ),
      ),
      some(differing, ({ name }) =>
        h(
          "div",
          { class: "line" },
          dot("differs"),
          modelLink(name, "verify"),
          h("span", { class: "muted grow" }, "differs from a full rebuild"),
        ),
      ),
      offer(fresh, "new", "not built yet", "Build"),
      offer(edited, "edited", "edited since the last run", "Refresh"),
      offer(behind, "behind", "behind a table upstream", "Catch up"),
      some(warnings, (warning) => problemCard(warning, "warning")),
    );
  });
}

/** From the target's log, and so wherever they were started. */
function drawLatest() {
  const runs = store.project.models.flatMap((model) => {
    const run = store.standings.get(model.name)?.last_run;
    return run && run.action !== "fail" && storesRows(model.kind)
      ? [{ model, run, at: Date.parse(run.started_at) }]
      : [];
  });
  const newest = runs.sort((a, b) => b.at - a.at).slice(0, 8);
  /** @param {typeof runs[0]} it */
  const line = ({ model, run }) =>
    h(
      "div",
      { class: "line" },
      dot("built"),
      modelLink(model.name),
      h("span", { class: "muted grow" }, written(run)),
      ago(run.started_at),
    );
  show(latest, newest, () => newest.length > 0 && section("Latest runs", newest.map(line)));
}

/** @param {Outcome} report @returns {Look} */
function lookOfReport({ action, difference }) {
  if (action !== "skip") return action === "fail" ? "failed" : "built";
  return !difference ? "disabled" : tally(difference) ? "differs" : "built";
}

/** @param {Outcome} report */
const rank = (report) => ["failed", "differs", "built", "disabled"].indexOf(lookOfReport(report));

/** @param {Job} job @param {HTMLElement} into */
async function drawReports(job, into) {
  try {
    const { reports } = /** @type {{ reports: Outcome[] }} */ (await get(`jobs/${job.id}`));
    const sorted = reports.toSorted((a, b) => rank(a) - rank(b));
    /** @param {Outcome} it */
    const row = (it) => [
      h("span", { class: "with-dot" }, dot(lookOfReport(it)), modelLink(it.name)),
      prose(outcome(it.kind, it)),
      duration(it.seconds),
    ];
    fill(
      into,
      job.error && problemCard(job.error),
      reports.length
        ? grid(["Model", "Outcome", ">Took"], sorted.slice(0, MOST_LISTED).map(row))
        : h("p", { class: "muted" }, "No model has finished."),
      reports.length > MOST_LISTED && h("p", { class: "muted" }, `and ${number(reports.length - MOST_LISTED)} more`),
    );
  } catch (error) {
    fill(into, problemCard(problemOf(error)));
  }
}

/** Each job keeps its element, and so stays open or closed. @type {Map<number, HTMLDetailsElement>} */
let entries = new Map();

/** @param {Job} job */
function jobEntry(job) {
  const entry = entries.get(job.id) ?? h("details", { class: "job" }, h("summary"), h("div"));
  const [summary, reports] = /** @type {HTMLElement[]} */ ([...entry.children]);
  entry.ontoggle = () => entry.open && drawReports(job, reports);
  const { started_at: from, finished_at: to } = job;
  show(summary, job, () => {
    if (entry.open) drawReports(job, reports);
    return [
      dot(jobLook(job)),
      h("b", {}, jobTitle(job)),
      h(
        "span",
        { class: "muted grow" },
        capital(jobResult(job)),
        from && to && ` · ${duration((Date.parse(to) - Date.parse(from)) / 1000)}`,
      ),
      job.status === "queued" ? button("Cancel", () => cancel(job), { style: "quiet" }) : from && ago(from),
    ];
  });
  return entry;
}

export function drawOverview() {
  const { models, name, watching } = store.project;
  drawLatest();
  overview.classList.toggle("welcome", !models.length);
  if (!models.length) {
    const text = `Models live in \`models/\`, \`definitions/\`, \`flows/\` or \`.lkml\` files. ${watching ? "Save this as `models/hello.sql`, and it is built at once:" : "Save this as `models/hello.sql`, then reload the files:"}`;
    show(attention, "welcome", () =>
      empty(`No models in ${name} yet`, text, code("SELECT 'hello' AS greeting, now() AS said_at")),
    );
    return show(activity, "welcome", () => null);
  }
  drawAttention();
  entries = new Map(store.news.jobs.map((job) => [job.id, jobEntry(job)]));
  show(activity, [...entries.keys()], () =>
    section(
      "Activity",
      [...entries.values()],
      !entries.size &&
        h("p", { class: "line muted" }, "Refreshes, saves and schedules are listed here as they happen."),
    ),
  );
}
