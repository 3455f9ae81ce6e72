// What appears over the page: menus, questions and passing messages.

import { byId, h, rove } from "./dom.js";
import { button, prose } from "./widgets.js";

/** @typedef {{ title: string, text?: string, act: () => unknown }} MenuItem */

/** Opens under the button that was clicked. A string is a remark. @param {Event} event @param {(MenuItem | string | false)[]} items */
export function menu(event, items) {
  const opener = /** @type {HTMLElement} */ (event.currentTarget);
  /** @param {MenuItem} item */
  const entry = ({ title, text, act }) => {
    const onclick = () => {
      popover.hidePopover();
      act();
    };
    return h(
      "button",
      { type: "button", role: "menuitem", tabindex: -1, onclick },
      title,
      text && h("small", {}, text),
    );
  };
  /** @param {KeyboardEvent} key */
  const onkeydown = (key) =>
    key.key === "Tab" ? popover.hidePopover() : rove(key, [...popover.querySelectorAll("button")], "y");
  /** @param {ToggleEvent} toggle */
  const ontoggle = ({ newState }) => {
    opener.setAttribute("aria-expanded", `${newState === "open"}`);
    if (newState === "closed") popover.remove();
  };
  /** @type {HTMLElement} */
  const popover = h(
    "div",
    { class: "menu", role: "menu", popover: true, onkeydown, ontoggle },
    items.map((item) => item && (typeof item === "string" ? h("p", {}, item) : entry(item))),
  );
  const { bottom, right } = opener.getBoundingClientRect();
  document.body.append(popover);
  popover.showPopover();
  popover.style.top = `${Math.max(0, Math.min(bottom + 6, innerHeight - popover.offsetHeight - 8))}px`;
  popover.style.left = `${Math.max(8, right - popover.offsetWidth)}px`;
  popover.querySelector("button")?.focus();
}

/** Gives what the dialog was closed with. @param {string} title @param {(close: (answer: string) => void) => Child} content @returns {Promise<string>} */
export function dialog(title, content) {
  const element = h(
    "dialog",
    { "aria-label": title },
    h("h2", {}, title),
    content((answer) => element.close(answer)),
  );
  document.body.append(element);
  element.showModal();
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue);
    });
  });
}

/** @param {string} title @param {string} text @param {string} verb */
export async function confirmed(title, text, verb) {
  const answer = await dialog(title, (close) => [
    h("p", {}, prose(text)),
    h(
      "footer",
      {},
      button("Cancel", () => close("")),
      button(verb, () => close("yes"), { style: "primary" }),
    ),
  ]);
  return answer === "yes";
}

/** @param {Child[]} children */
export function toast(...children) {
  const element = h("div", { class: "toast" }, children);
  const shelf = byId("toasts");
  shelf.append(element);
  if (shelf.children.length > 3) shelf.firstElementChild?.remove();
  setTimeout(() => element.remove(), 5000);
}
