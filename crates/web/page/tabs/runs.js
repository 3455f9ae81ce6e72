import { chart } from "../chart.js";
import { h } from "../dom.js";
import { badge, empty, grid, prose, section } from "../widgets.js";
import { capital, clock, duration, number, outcome, storesRows } from "../words.js";

/** @type {Tab} */
export const runs = {
  id: "runs",
  title: "Runs",
  applies: (model) => model.kind !== "declaration",
  async draw({ model, get, width }) {
    const hasRows = storesRows(model.kind);
    const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
    /** @type {[{ runs: Run[], rows_chart: Chart, time_chart: Chart }, ModelDetail]} */
    const [{ runs, rows_chart, time_chart }, { printed }] = await Promise.all([
      get("/runs", { zone, width: hasRows && width > 760 ? Math.floor((width - 24) / 2) : width }),
      get(""),
    ]);
    if (!runs.length)
      return empty("No runs yet", "Each run is charted here, whether it came from this page or the command line.");
    const readouts = runs.map(
      (run) => `${clock(run.started_at)}: ${outcome(model.kind, run)}, in ${duration(run.seconds)}`,
    );
    /** @param {number} rows */
    const some = (rows) => (rows ? number(rows) : h("span", { class: "null" }, "0"));
    /** @param {Run} run */
    const row = (run) => [
      h("span", { class: "whole" }, clock(run.started_at)),
      run.action === "fail"
        ? badge("failed")
        : badge(run.action === "skip" ? "disabled" : "built", hasRows ? capital(run.action) : "Succeeded"),
      ...(hasRows ? [run.inserted, run.updated, run.deleted].map(some) : []),
      duration(run.seconds),
      prose(run.reason),
    ];
    return h(
      "div",
      { class: "padded" },
      h(
        "div",
        { class: "charts" },
        hasRows &&
          chart("Rows written", rows_chart, readouts, { good: "Inserted", notable: "Updated", bad: "Deleted" }),
        chart("Time taken", time_chart, readouts, runs.some((run) => run.action === "fail") ? { bad: "Failed" } : {}),
      ),
      printed.length > 0 && section("Printed by its code", h("pre", { class: "code" }, printed.join("\n"))),
      grid(
        ["Started", "Outcome", ...(hasRows ? [">Inserted", ">Updated", ">Deleted"] : []), ">Took", "Why"],
        runs.toReversed().map(row),
      ),
    );
  },
};
