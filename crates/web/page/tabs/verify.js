import { repair, verify as start } from "../actions.js";
import { h } from "../dom.js";
import { ago, badge, button, dataGrid, empty, grid, note, problemCard, prose, section } from "../widgets.js";
import { count, number, tally } from "../words.js";

/** Marks each row by its kind, and in a changed row the cells that differ. @param {Table} sample */
function samples({ columns, rows }) {
  const table = dataGrid({ columns: columns.with(0, { name: "", type: "", number: false }), rows });
  for (const [at, row] of rows.entries()) {
    const { cells, classList } = table.tBodies[0].rows[at];
    classList.add(row[0] === "missing" || row[0] === "rebuilt" ? "wanted" : "unwanted");
    const other = row[0] === "stored" ? rows[at + 1] : row[0] === "rebuilt" ? rows[at - 1] : undefined;
    for (const [column, text] of row.entries())
      cells[column].classList.toggle("differs", !!other && column > 0 && other[column] !== text);
  }
  return h("div", { class: "wide" }, table);
}

/** @type {Tab} */
export const verify = {
  id: "verify",
  title: "Verify",
  applies: (model) => model.verifiable,
  async draw({ model, get }) {
    /** @type {ModelDetail} */
    const { verification: last } = await get("");
    const again = button(last ? "Verify again" : "Verify now", () => start(model), {
      icon: "check",
      style: "starts",
      key: "verify",
    });
    if (!last) {
      const text =
        "Verifying works out a full rebuild on the side, and compares it with the table row by row. It changes nothing.";
      return empty("Not verified since the server started", text, again);
    }
    const { difference: found, errors } = last;
    const isRepaired = last.action === "increment";
    const differs = !!found && !!tally(found);
    const verdict = !found
      ? badge("failed", "Not compared")
      : isRepaired
        ? badge("built", "Repaired")
        : differs
          ? badge("differs")
          : badge("built", "Equal");
    const what = !found
      ? errors.length
        ? ""
        : last.reason
      : differs
        ? `${tally(found)}.`
        : "The table equals a full rebuild.";
    const pairing =
      differs &&
      (found.key.length
        ? ` Rows are paired by ${found.key.map((name) => `\`${name}\``).join(", ")}.`
        : " With no key to pair rows by, a changed row is both missing and extra.");
    const periods = (found?.periods ?? []).map((it) => [
      it.period,
      number(it.missing),
      number(it.extra),
      number(it.changed),
    ]);
    return h(
      "div",
      { class: "padded" },
      h(
        "div",
        { class: "toolbar" },
        verdict,
        h(
          "span",
          { class: "grow" },
          what,
          prose(pairing),
          h("span", { class: "muted" }, " Checked ", ago(last.at), last.is_outdated ? ", before its last run." : "."),
        ),
        again,
        differs &&
          !isRepaired &&
          !model.protected &&
          button("Repair…", () => repair(model), { style: "primary starts" }),
      ),
      errors.map((error) => problemCard(error)),
      differs && !isRepaired && model.protected && note("the table is protected, so it is never repaired"),
      last.notes.map(note),
      differs &&
        section(isRepaired ? "Some of the rows that differed" : "Some of the rows that differ", samples(found.sample)),
      periods.length > 0 &&
        section(
          `In ${count(found?.period_count ?? 0, model.windowed ? "period" : "partition")}`,
          grid([model.windowed ? "Period" : "Partition", ">Missing", ">Extra", ">Changed"], periods),
        ),
    );
  },
};
