// One model: its heading, what went wrong, and its tabs.

import { cancel, chooseMore, chooseRefresh } from "./actions.js";
import { get, modelPath, pause, problemOf, Refusal } from "./api.js";
import { fill, h, icon, rove, show } from "./dom.js";
import { href, lookOf, openJobs, store } from "./store.js";
import { columns } from "./tabs/columns.js";
import { partitions } from "./tabs/partitions.js";
import { periods } from "./tabs/periods.js";
import { plan } from "./tabs/plan.js";
import { rows } from "./tabs/rows.js";
import { runs } from "./tabs/runs.js";
import { source } from "./tabs/source.js";
import { state } from "./tabs/state.js";
import { verify } from "./tabs/verify.js";
import { ago, badge, button, dataGrid, empty, iconButton, note, problemCard, prose } from "./widgets.js";
import { count, duration, LOOKS, outcome } from "./words.js";

/** @type {Tab[]} */
const TABS = [rows, source, plan, columns, partitions, periods, runs, state, verify];

const heading = h("header", { class: "heading" });
const alerts = h("div", { class: "alerts" });
/** @param {KeyboardEvent} event */
const onkeydown = (event) => rove(event, [...tabs.querySelectorAll("a")], "x")?.click();
/** @type {HTMLElement} */
const tabs = h("div", { class: "tabs", role: "tablist", onkeydown });
const body = h("div", { class: "body", role: "tabpanel", tabindex: 0 });
export const detail = h("article", { class: "detail" }, heading, alerts, tabs, body);

/** @param {Model} model */
function drawHeading(model) {
  const [look, run] = [lookOf(model.name), store.standings.get(model.name)?.last_run];
  const isBusy = look === "running" || look === "queued";
  detail.classList.toggle("busy", isBusy);
  const jobs = isBusy ? openJobs() : [];
  const job = look === "running" ? jobs[0] : (jobs.find((it) => it.models.includes(model.name)) ?? jobs[0]);
  show(heading, [model, look, run, job?.id], () => {
    const isMenu = !!model.strategy;
    const refresh = button("Refresh", (event) => isBusy || chooseRefresh(event, model), {
      style: "primary",
      icon: "refresh",
      disabled: look === "broken" || look === "disabled",
    });
    // It keeps the focus while it cannot be used.
    refresh.ariaDisabled = `${isBusy}`;
    if (isMenu) refresh.append(icon("down"));
    if (isMenu) refresh.ariaHasPopup = "menu";
    const kind = model.strategy ? `incremental · ${model.strategy}` : model.kind;
    const traits = [
      kind,
      model.protected && "protected",
      model.scheduled && "scheduled",
      ...model.tags.map((tag) => `#${tag}`),
    ];
    const status = look === "built" && model.kind === "assertion" ? badge(look, "Passed") : badge(look);
    status.title = LOOKS[look][1];
    const last = run && [
      "Last run ",
      ago(run.started_at),
      ": ",
      run.action === "fail" ? "failed" : prose(outcome(model.kind, run)),
      `, in ${duration(run.seconds)}`,
    ];
    return [
      h(
        "div",
        { class: "grow" },
        h(
          "div",
          { class: "title" },
          h("h2", {}, h("span", { class: "muted" }, model.name.slice(0, -model.label.length)), model.label),
          status,
          traits.map((it) => it && h("span", { class: "tag" }, it)),
        ),
        h(
          "p",
          { class: "muted" },
          model.description && h("span", { class: "description", title: model.description }, model.description),
          last ? h("span", {}, last) : h("span", {}, LOOKS[look][1]),
        ),
      ),
      job && button("Cancel", () => cancel(job), { icon: "stop" }),
      model.kind !== "declaration" && refresh,
      iconButton("more", "More actions", (event) => chooseMore(event, model)),
      iconButton("close", "Back to the overview", () => location.assign("#/")),
    ];
  });
}

let alerted = "";

/** @param {Model} model @param {string} facts */
async function drawAlerts(model, facts) {
  if (facts === alerted) return;
  alerted = facts;
  const about = /** @type {ModelDetail | null} */ (await get(modelPath(model.name)).catch(() => null));
  if (!about || facts !== alerted) return;
  const { errors, report } = about;
  const { last_run: run, failed_partitions: parts } = store.standings.get(model.name) ?? {};
  show(alerts, [model.name, errors, report, run, parts], () => {
    if (errors.length) return errors.map((error) => problemCard(error));
    if (parts) {
      const link = h("a", { href: href(model.name, "partitions") }, "See why, and retry");
      return h("p", { class: "problem" }, h("b", {}, `${count(parts, "partition")} failed. `), link);
    }
    if (!report) return run?.action === "fail" && problemCard(problemOf(run.reason));
    return [
      report.errors.map((error) => problemCard(error)),
      report.sample && dataGrid(report.sample),
      report.action === "skip" &&
        h("p", { class: "muted" }, "The last refresh did nothing: ", prose(report.reason), "."),
      report.notes.map(note),
    ];
  });
}

let loading = new AbortController();
let [opened, loaded] = ["", ""];
let choices = {};

/** @param {Model} model @param {Tab} tab */
async function load(model, tab, isAskedFor = false) {
  loading.abort();
  loading = new AbortController();
  const { signal } = loading;
  body.ariaBusy = "true";
  /** @type {Visit<object>} */
  const visit = {
    model,
    get: (part, params) => get(modelPath(model.name) + part, params, signal),
    width: body.clientWidth - 42,
    choices,
    choose(chosen) {
      Object.assign(choices, chosen);
      load(model, tab, true);
    },
  };
  while (!signal.aborted) {
    try {
      const bill = `${store.project.engine} bills for the columns that are read, however few rows are shown.`;
      const content =
        tab.scans && store.project.metered && !isAskedFor
          ? empty(
              "Read the table?",
              bill,
              button(`Show ${tab.id}`, () => load(model, tab, true)),
            )
          : await tab.draw(visit);
      if (!signal.aborted) fill(body, content);
      break;
    } catch (error) {
      if (signal.aborted) break;
      if (!(error instanceof Refusal) || ![0, 503].includes(error.status)) {
        fill(
          body,
          h(
            "div",
            { class: "padded" },
            problemCard(problemOf(error)),
            button("Try again", () => load(model, tab, true)),
          ),
        );
        break;
      }
      if (body.querySelector(".skeleton"))
        fill(body, empty("Waiting", `This is shown as soon as it can be. For now, ${error.message}.`));
      await pause(1000);
    }
  }
  if (!signal.aborted) body.ariaBusy = null;
}

/** @param {Model} model */
export function drawDetail(model) {
  const own = TABS.filter((tab) => tab.applies(model));
  const isBroken = lookOf(model.name) === "broken";
  const isOpen = (/** @type {Tab} */ tab) => opened === href(model.name, tab.id);
  const tab = own.find((tab) => tab.id === store.route.tab) ?? own.find(isOpen) ?? (isBroken ? source : own[0]);
  drawHeading(model);
  show(tabs, [model.name, own.map((it) => it.id), tab.id], () =>
    own.map((it) =>
      h(
        "a",
        {
          role: "tab",
          href: href(model.name, it.id),
          "aria-selected": `${it === tab}`,
          tabindex: it === tab ? 0 : -1,
          "data-key": it.id,
        },
        it.title,
      ),
    ),
  );
  if (!isOpen(tab)) {
    if (!opened.startsWith(`${href(model.name)}/`)) show(alerts, null, () => null);
    [opened, choices, body.ariaLabel] = [href(model.name, tab.id), {}, tab.title];
    fill(
      body,
      h("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, h("i"), h("i"), h("i"), h("i")),
    );
  }
  // A view, an assertion or a plan also changes with what the model reads.
  const versions = [model, ...model.parents.map((parent) => store.project.models[parent])].map(
    (it) => store.standings.get(it.name)?.version,
  );
  // What a save does to the rows shows only once the model has run.
  const facts = JSON.stringify([opened, !tab.scans && store.project.revision, versions, innerWidth]);
  drawAlerts(model, JSON.stringify([model.name, store.project.revision, store.standings.get(model.name)]));
  if (facts !== loaded) load(model, tab);
  loaded = facts;
}

export function closeDetail() {
  loading.abort();
  [opened, loaded, alerted] = ["", "", ""];
}
