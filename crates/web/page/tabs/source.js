import { code } from "../code.js";
import { h } from "../dom.js";

/** @type {Tab} */
export const source = {
  id: "source",
  title: "Source",
  applies: () => true,
  async draw({ get }) {
    /** @type {ModelDetail} */
    const { file, line, source, errors, report } = await get("");
    const faults = (errors.length ? errors : (report?.errors ?? [])).filter((error) => error.file === file);
    const marks = new Map(faults.map((error) => [error.line, "faulty"]));
    if (line && line > 1 && !marks.has(line)) marks.set(line, "origin");
    const listing = code(source ?? "", { numbered: true, marks });
    requestAnimationFrame(() => listing.querySelector(".faulty, .origin")?.scrollIntoView({ block: "nearest" }));
    return h(
      "div",
      { class: "padded" },
      h("p", { class: "place" }, file),
      source ? listing : h("p", { class: "muted" }, "The file has no text that can be shown."),
    );
  },
};
