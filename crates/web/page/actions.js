// All that the page can ask the server to do, with the questions that come first.

import { get, modelPath, post, problemOf } from "./api.js";
import { confirmed, menu, toast } from "./overlays.js";
import { href, store } from "./store.js";
import { dot, prose } from "./widgets.js";
import { capital, clock, count } from "./words.js";

/** @param {unknown} error */
const complain = (error) => toast(dot("failed"), prose(capital(problemOf(error).message)));

/** @param {Order} order */
export const start = (order) => post("jobs", order).catch(complain);

/** @param {Job} job */
export const cancel = (job) => post(`jobs/${job.id}/cancel`).catch(complain);

export const reload = () => post("reload").then(() => toast(dot("built"), "Read the files again"), complain);

/** @param {Model} model @param {Partial<Order>} how */
export const refresh = (model, how = {}) => start({ action: "refresh", models: [model.name], ...how });

/** @param {Model} model */
async function refreshFully(model) {
  const text = `This rebuilds \`${model.name}\` on ${store.project.target} from its full query. Rows that the query no longer gives will be gone from it. If it holds history, the old table is kept for a while, and Restore brings it back.`;
  if (await confirmed(`Rebuild ${model.label}?`, text, "Full refresh")) refresh(model, { full: true });
}

/** @param {Model} model */
const fullRefresh = (model) => ({
  title: "Full refresh…",
  text: "Rebuild the table from its full query",
  act: () => refreshFully(model),
});

/** @param {Model} model */
export async function restore(model) {
  const state = /** @type {StoredState | undefined} */ (await get(`${modelPath(model.name)}/state`).catch(complain));
  const kept = state?.kept[0];
  if (!kept)
    return (
      state && toast(dot("disabled"), `No copy of ${model.label} is kept. A rebuild that replaces history keeps one.`)
    );
  const text = `This brings back the ${count(kept.rows, "row")} that \`${model.name}\` held on ${clock(kept.kept_at)}, with the state of that time. The table as it is now is kept in turn.`;
  if (await confirmed(`Restore ${model.label}?`, text, "Restore")) start({ action: "restore", models: [model.name] });
}

/** @param {Model} model */
export function verify(model) {
  location.assign(href(model.name, "verify"));
  start({ action: "verify", models: [model.name] });
}

export async function verifyAll() {
  const { engine, metered } = store.project;
  const text = `This runs every table's full query, and ${engine} bills for all that those read.`;
  if (!metered || (await confirmed("Verify every table?", text, "Verify all"))) start({ action: "verify" });
}

/** @param {Model} model */
export async function repair(model) {
  const text = `This compares \`${model.name}\` on ${store.project.target} with a full rebuild again, and writes the difference. Rows that the query no longer gives are deleted. If the table holds history, it is kept for a while, and Restore brings it back.`;
  if (await confirmed(`Repair ${model.label}?`, text, "Repair")) start({ action: "repair", models: [model.name] });
}

/** @param {Event} event @param {Model} model */
export function chooseRefresh(event, model) {
  if (!model.strategy) return refresh(model);
  const isHeld =
    model.kind === "incremental" && ["edited", "failed"].includes(store.standings.get(model.name)?.status ?? "");
  menu(event, [
    { title: "Incremental refresh", text: "Do only the new work", act: () => refresh(model) },
    isHeld && {
      title: "Refresh and keep history",
      text: "Carry on from the stored rows, though the model was edited",
      act: () => refresh(model, { keep_history: true }),
    },
    model.protected ? "This table is protected, so it is never rebuilt." : fullRefresh(model),
  ]);
}

/** @param {Event} event @param {Model} model */
export function chooseMore(event, model) {
  menu(event, [
    {
      title: "Refresh with upstream",
      text: "First refresh all that it reads",
      act: () => refresh(model, { upstream: true }),
    },
    {
      title: "Refresh with downstream",
      text: "Then refresh all that reads it",
      act: () => refresh(model, { downstream: true }),
    },
    model.verifiable && { title: "Verify", text: "Compare the table with a full rebuild", act: () => verify(model) },
    model.kind === "table" && !model.strategy && fullRefresh(model),
    model.has_rows &&
      model.kind !== "declaration" &&
      model.kind !== "assertion" && {
        title: "Restore…",
        text: "Bring back what a rebuild replaced",
        act: () => restore(model),
      },
  ]);
}
