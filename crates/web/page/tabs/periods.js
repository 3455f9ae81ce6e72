import { chart } from "../chart.js";
import { h } from "../dom.js";
import { badge, empty, grid } from "../widgets.js";
import { count, number } from "../words.js";
import { notBuilt } from "./rows.js";

/** @typedef {{ start: string, rows: number, in_next_window: boolean }} Period */

/** @type {Tab} */
export const periods = {
  id: "periods",
  title: "Periods",
  scans: true,
  applies: (model) => model.windowed,
  async draw({ model, get, width }) {
    /** @type {{ periods: Period[], earlier: number, later: number, undated: number, next_window: string, chart: Chart } | null} */
    const spread = await get("/periods", { width });
    if (!spread) return notBuilt(model);
    const { periods, earlier, later, undated, next_window } = spread;
    if (!periods.length)
      return empty("No periods yet", "No row is dated in the past, so the next run loads all periods.");
    const others = [
      earlier && `${count(earlier, "row")} in earlier periods`,
      later && `${count(later, "row")} in the future`,
      undated && `${count(undated, "row")} with no date`,
    ].filter(Boolean);
    const readouts = periods.map(
      (it) => `${it.start}: ${count(it.rows, "row")}${it.in_next_window ? ", in the next window" : ""}`,
    );
    const rows = periods
      .toReversed()
      .map((it) => [it.start, number(it.rows), it.in_next_window && badge("queued", "Next window")]);
    return h(
      "div",
      { class: "padded" },
      h(
        "p",
        { class: "toolbar" },
        h("span", {}, "The next increment replaces ", h("b", {}, next_window.replace("from", "everything from")), "."),
        others.length > 0 && h("span", { class: "muted" }, `Not charted: ${others.join(", ")}.`),
      ),
      chart("Rows per period", spread.chart, readouts, { bar: "Left alone", accent: "Next window" }),
      grid(["Period", ">Rows", ""], rows),
    );
  },
};
