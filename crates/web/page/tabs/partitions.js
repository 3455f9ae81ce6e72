import { refresh } from "../actions.js";
import { h } from "../dom.js";
import { ago, badge, button, empty, grid, note, problemCard, segments } from "../widgets.js";
import { clock, duration, number } from "../words.js";

const PAGE = 100;

/** @type {Record<Partition["status"], [Look, string]>} */
const BADGES = { failed: ["failed", "Failed"], pending: ["new", "Pending"], loaded: ["built", "Loaded"] };

/** @typedef {Record<Partition["status"], number> & { partitions: Partition[], of_rebuild: boolean, error: Problem | null }} Listing */

/** @type {Tab<{ status: Partition["status"] | "all", offset: number }>} */
export const partitions = {
  id: "partitions",
  title: "Partitions",
  applies: (model) => model.partitioned,
  async draw({ model, get, choices: { status = "all", offset = 0 }, choose }) {
    /** @type {Listing} */
    const found = await get("/partitions", { status: status === "all" ? undefined : status, offset, limit: PAGE });
    const totals = {
      all: found.failed + found.pending + found.loaded,
      failed: found.failed,
      pending: found.pending,
      loaded: found.loaded,
    };
    const filters = /** @type {const} */ (["all", "failed", "pending", "loaded"]).map(
      (it) =>
        /** @type {[typeof it, string]} */ ([it, `${it === "all" ? "All" : BADGES[it][1]} ${number(totals[it])}`]),
    );
    const isIncremental = model.kind === "incremental";
    const retryFailed = () => refresh(model, { failed_partitions: isIncremental });
    const picksOne = isIncremental && !found.of_rebuild;
    const hasWatermarks = found.partitions.some((it) => it.watermark);

    /** @param {Partition} it */
    const row = (it) => {
      const act = picksOne ? () => refresh(model, { partitions: [it.key] }) : retryFailed;
      const isOffered = it.status === "failed" || (picksOne && it.status === "loaded");
      return [
        badge(...BADGES[it.status]),
        [h("span", { class: "value", title: it.key }, it.data), it.error && h("p", { class: "fault" }, it.error)],
        it.executed_at && ago(it.executed_at),
        it.executed_at && duration(it.seconds),
        ...(hasWatermarks ? [it.watermark && h("span", { class: "whole" }, clock(it.watermark))] : []),
        isOffered &&
          button(it.status === "failed" ? "Retry" : "Reload", act, {
            key: it.key,
            style: it.status === "failed" ? "" : "quiet",
          }),
      ];
    };
    const pager = totals[status] > PAGE && [
      h("span", { class: "muted" }, `${number(offset + 1)} to ${number(offset + found.partitions.length)}`),
      button("Previous", () => choose({ offset: offset - PAGE }), { disabled: !offset }),
      button("Next", () => choose({ offset: offset + PAGE }), { disabled: offset + PAGE >= totals[status] }),
    ];
    return h(
      "div",
      { class: "padded" },
      h(
        "div",
        { class: "toolbar" },
        segments("Status", filters, status, (status) => choose({ status, offset: 0 })),
        h("span", { class: "grow" }),
        pager,
        found.failed > 0 && button("Retry all failed", retryFailed, { icon: "refresh" }),
      ),
      found.of_rebuild &&
        note("these belong to a rebuild, which replaces the table once all have succeeded. A retry takes it up again"),
      found.error &&
        problemCard({ ...found.error, message: `Cannot look for new partitions: ${found.error.message}` }, "warning"),
      found.partitions.length
        ? grid(
            ["Status", "Partition", "Tried", ">Took", ...(hasWatermarks ? ["Watermark"] : []), ">"],
            found.partitions.map(row),
          )
        : empty(
            status === "all" ? "No partitions" : `None ${status}`,
            status === "all" ? "The model's input lists none." : "The other filters show the rest.",
          ),
    );
  },
};
