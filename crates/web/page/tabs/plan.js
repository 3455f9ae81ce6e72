import { code } from "../code.js";
import { h } from "../dom.js";
import { toast } from "../overlays.js";
import { lookOf, store } from "../store.js";
import { badge, button, empty, note, problemCard, prose, segments } from "../widgets.js";
import { bytes, capital, storesRows } from "../words.js";

/** @type {Record<string, [Look, string]>} */
const VERDICTS = {
  build: ["edited", "Build"],
  increment: ["built", "Increment"],
  skip: ["disabled", "Skip"],
  fail: ["failed", "Would fail"],
};

/** @type {Tab<{ full: boolean }>} */
export const plan = {
  id: "plan",
  title: "Next run",
  applies: (model) => model.kind !== "declaration",
  async draw({ model, get, choices: { full = false }, choose }) {
    /** @type {(Outcome & { statements: string[] }) | null} */
    const next = await get("/plan", { full });
    if (!next) return empty("Nothing to run", "Something else maintains this table.");
    const sql = next.statements.map((statement) => `${statement};`).join("\n\n");
    const [look, verdict] = VERDICTS[next.action];
    const copy = () => navigator.clipboard.writeText(sql).then(() => toast("Copied the SQL"));
    const lacking = model.parents.map((parent) => store.project.models[parent]).find((it) => lookOf(it.name) === "new");
    return h(
      "div",
      { class: "padded" },
      h(
        "div",
        { class: "toolbar" },
        next.action === "build" && !model.has_rows ? badge("built", "Run") : badge(look, verdict),
        h(
          "span",
          { class: "grow" },
          full && next.reason === "--full-refresh" ? "A full refresh was asked for" : prose(capital(next.reason)),
        ),
        next.bytes_estimated !== undefined && h("span", { class: "tag" }, `reads about ${bytes(next.bytes_estimated)}`),
        storesRows(model.kind) &&
          !model.protected &&
          segments(
            "Show the SQL of",
            [
              [false, "Usual run"],
              [true, "Full rebuild"],
            ],
            full,
            (full) => choose({ full }),
          ),
        sql && isSecureContext && button("Copy", copy, { icon: "copy" }),
      ),
      next.notes.map(note),
      next.action === "fail" && lacking && note(`it reads \`${lacking.label}\`, which is not built yet`),
      lookOf(model.name) !== "broken" && next.errors.map((error) => problemCard(error)),
      sql && code(sql),
      next.action === "skip" && !sql && empty("No SQL would run", "The table is left as it is."),
    );
  },
};
