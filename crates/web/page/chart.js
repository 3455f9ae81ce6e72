import { h } from "./dom.js";

/**
 * The server draws the bars. This adds a legend, and a readout of the bar that is pointed at.
 * @param {string} title @param {Chart | null} drawn @param {string[]} readouts @param {Record<string, string>} legend By colour.
 */
export function chart(title, drawn, readouts, legend = {}) {
  if (!drawn) return null;
  const picture = new DOMParser().parseFromString(drawn.svg, "image/svg+xml").documentElement;
  picture.setAttribute("aria-hidden", "true");
  const readout = h("p", { class: "readout" }, readouts.at(-1));
  const slots = drawn.slots.map(([left, right], at) => {
    const slot = h("div", { class: "slot", onpointerenter: () => readout.replaceChildren(readouts[at]) });
    Object.assign(slot.style, { left: `${left}px`, width: `${right - left}px` });
    return slot;
  });
  const keys = Object.entries(legend).map(([colour, text]) => {
    const key = h("span", { class: "key" }, text);
    key.style.setProperty("--tone", `var(--${colour})`);
    return key;
  });
  const caption = h("figcaption", {}, h("h3", {}, title), keys);
  return h("figure", { class: "chart" }, caption, h("div", { class: "plot" }, slots, picture), readout);
}
