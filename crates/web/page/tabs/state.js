import { restore } from "../actions.js";
import { code } from "../code.js";
import { h } from "../dom.js";
import { ago, button, grid, note, prose, section } from "../widgets.js";
import { capital, clock, number } from "../words.js";

/** @param {[string, Child][]} pairs */
const facts = (pairs) =>
  h(
    "dl",
    {},
    pairs.map(([name, value]) => value && [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @type {Tab} */
export const state = {
  id: "state",
  title: "State",
  applies: (model) => model.kind !== "declaration",
  async draw({ model, get }) {
    /** @type {StoredState} */
    const state = await get("/state");
    const { clock: lastClock, ...others } = state.facts;
    const definition =
      state.definition_changed === null
        ? "Not run yet"
        : state.definition_changed
          ? "Changed since the last run"
          : "As at the last run";
    const values = Object.entries(state.values).map(([name, value]) => [h("b", {}, name), h("code", {}, value)]);
    const kept = state.kept.map((it, at) => [
      clock(it.kept_at),
      number(it.rows),
      ago(it.expires_at),
      h("span", { class: "type" }, it.table),
      !at && button("Restore…", () => restore(model)),
    ]);
    return h(
      "div",
      { class: "padded" },
      state.notes.map(note),
      facts([
        ["Rows", state.rows !== null && number(state.rows)],
        ["Definition", definition],
        ...Object.entries(others).map(
          ([name, value]) => /** @type {[string, Child]} */ ([capital(name), prose(capital(value))]),
        ),
        ["Clock at last run", lastClock && clock(lastClock)],
      ]),
      values.length > 0 && section("Values that the next run is given", grid(["Name", "Value"], values)),
      kept.length > 0 && section("Kept for restore", grid(["Replaced", ">Rows", "Expires", "Copy", ""], kept)),
      state.stored &&
        h(
          "details",
          { class: "section" },
          h("summary", {}, "The stored record"),
          code(JSON.stringify(state.stored, null, 2)),
        ),
    );
  },
};
