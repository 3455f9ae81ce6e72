import { h } from "../dom.js";
import { grid } from "../widgets.js";
import { notBuilt } from "./rows.js";

/** @type {Tab} */
export const columns = {
  id: "columns",
  title: "Columns",
  applies: (model) => model.has_rows,
  async draw({ model, get }) {
    /** @type {{ columns: { name: string, type: string | null, description: string | null }[] }} */
    const { columns } = await get("/columns");
    if (!columns.length) return notBuilt(model);
    const rows = columns.map(({ name, type, description }) => [
      h("b", {}, name),
      h("span", { class: "type" }, type ?? ""),
      description ?? h("span", { class: "null" }, "No description"),
    ]);
    return grid(["Column", "Type", "Description"], rows);
  },
};
