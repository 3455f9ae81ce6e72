// Shortcuts that work anywhere on the page.

import { h } from "./dom.js";
import { dialog } from "./overlays.js";
import { button, grid } from "./widgets.js";

const KEYS = [
  ["/", "Search models"],
  ["j k", "Open the next or the previous model"],
  ["1 9", "Open one of the model's tabs"],
  ["r", "Refresh the model"],
  ["g", "Go to the graph, where the arrow keys follow its edges"],
  ["+ - 0", "In the graph, zoom in, zoom out and fit"],
  ["Esc", "Back to the overview"],
  ["?", "Show this list"],
];

export function showKeys() {
  const rows = KEYS.map(([keys, what]) => [
    keys.split(" ").map((key, at) => [keys === "1 9" && at > 0 && "to\u00a0", h("kbd", {}, key), "\u00a0"]),
    what,
  ]);
  dialog("Keyboard shortcuts", (close) => [
    grid(["Key", "Does"], rows),
    h(
      "footer",
      {},
      button("Close", () => close("")),
    ),
  ]);
}

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {number} step */
function openNeighbour(step) {
  const links = all("#sidebar a:not([hidden])");
  const at = links.findIndex((link) => link.hasAttribute("aria-current"));
  links[at < 0 ? 0 : at + step]?.click();
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  "/": () => all("#sidebar input")[0].focus(),
  j: () => openNeighbour(1),
  k: () => openNeighbour(-1),
  r: () => {
    const [refresh] = all('#panel [data-key="Refresh"]');
    refresh?.focus();
    refresh?.click();
  },
  g: () => all('#stage a[tabindex="0"]')[0]?.focus(),
  Escape: () => location.assign("#/"),
  "?": showKeys,
};

document.addEventListener("keydown", (event) => {
  const isTaken = event.target instanceof HTMLInputElement || document.querySelector("dialog, .menu:popover-open");
  if (isTaken || event.ctrlKey || event.metaKey || event.altKey || (event.repeat && event.key === "r")) return;
  const act = /^[1-9]$/.test(event.key)
    ? () => all('[role="tab"]')[Number(event.key) - 1]?.click()
    : SHORTCUTS[event.key];
  if (!act) return;
  event.preventDefault();
  act();
});
