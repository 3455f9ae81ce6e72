import { refresh } from "../actions.js";
import { h } from "../dom.js";
import { lookOf, store } from "../store.js";
import { button, dataGrid, empty } from "../widgets.js";
import { count, number } from "../words.js";

/** @param {Model} model */
export function notBuilt(model) {
  const look = lookOf(model.name);
  if (look === "source")
    return empty("No such table", `The target has no \`${model.name}\`, which the project declares.`);
  if (look === "running" || look === "queued")
    return empty("Being built", "This fills in as soon as the model has run.");
  const lacksInputs = model.parents.some((parent) => lookOf(store.project.models[parent].name) === "new");
  const build = button(
    lacksInputs ? "Build with upstream" : "Build now",
    () => refresh(model, { upstream: lacksInputs }),
    { style: "starts" },
  );
  return empty(
    "Not built yet",
    `The target has no \`${model.name}\`.`,
    look !== "broken" && look !== "disabled" && build,
  );
}

/** @type {Tab<{ sort: string, descending: boolean, limit: number, seen: Set<string> }>} */
export const rows = {
  id: "rows",
  title: "Rows",
  scans: true,
  applies: (model) => model.has_rows,
  async draw({ model, get, choices, choose }) {
    const { sort, descending, limit = 100, seen } = choices;
    /** @type {(Table & { total: number | null }) | null} */
    const table = await get("/rows", { sort, descending, limit });
    if (!table) return notBuilt(model);
    if (!table.rows.length && model.kind === "assertion")
      return empty("No rows break this assertion", "Any that do are shown here.");

    /** @param {string} name */
    const heading = (name) => {
      const next =
        name !== sort ? { sort: name, descending: false } : { sort: descending ? undefined : name, descending: true };
      const onclick = () => choose({ ...next, seen: undefined });
      return h(
        "button",
        { type: "button", onclick, "data-key": `sort ${name}`, title: "Sort" },
        name,
        name === sort && (descending ? " ↓" : " ↑"),
      );
    };
    const grid = dataGrid(table, heading);
    const texts = table.rows.map((row) => JSON.stringify(row));
    for (const [at, text] of texts.entries())
      grid.tBodies[0].rows[at].classList.toggle("arrived", seen?.has(text) === false);
    choices.seen = new Set(texts);

    const isAll = table.total === table.rows.length;
    const all = table.total === null ? "rows" : `of ${count(table.total, "row")}`;
    const extent = isAll ? count(table.rows.length, "row") : `First ${number(table.rows.length)} ${all}`;
    return [
      grid,
      !table.rows.length && empty("No rows", "The table exists, and is empty."),
      h(
        "footer",
        { class: "extent" },
        `${extent} · ${count(table.columns.length, "column")}`,
        !isAll &&
          limit < 1000 &&
          button("Show more", () => choose({ limit: 1000, seen: undefined }), { style: "quiet" }),
      ),
    ];
  },
};
