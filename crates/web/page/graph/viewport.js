// Panning and zooming.

import { h } from "../dom.js";
import { iconButton } from "../widgets.js";

const MARGIN = 16;
/** Names cannot be read at less than this, so a first view does not go below it. */
const LEGIBLE = 0.78;

/** @param {HTMLElement} world @param {number} width @param {number} height */
export function viewport(world, width, height) {
  const view = { x: 0, y: 0, scale: 1 };
  let isMoved = false;

  function apply() {
    const { clientWidth, clientHeight } = element;
    view.x = Math.min(clientWidth - 60, Math.max(60 - width * view.scale, view.x));
    view.y = Math.min(clientHeight - 60, Math.max(60 - height * view.scale, view.y));
    world.style.transform = `translate(${Math.round(view.x)}px, ${Math.round(view.y)}px) scale(${view.scale})`;
  }

  /** @param {number} least */
  function fit(least) {
    const [across, down] = [element.clientWidth - 2 * MARGIN, element.clientHeight - 2 * MARGIN];
    view.scale = Math.max(least, Math.min(1, across / width, down / height));
    view.x = MARGIN + Math.max(0, (across - width * view.scale) / 2);
    view.y = MARGIN + (down - height * view.scale) / 2;
    apply();
  }

  /** @param {number} factor */
  function zoom(factor, x = element.clientWidth / 2, y = element.clientHeight / 2) {
    const scale = Math.min(1.6, Math.max(0.1, view.scale * factor));
    const ratio = scale / view.scale;
    Object.assign(view, { x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
    pan(0, 0);
  }

  /** @param {number} x @param {number} y */
  function pan(x, y) {
    [view.x, view.y, isMoved] = [view.x + x, view.y + y, true];
    apply();
  }

  /** Centres a node along each axis on which it is not wholly in view. @param {HTMLElement} node */
  function reveal(node) {
    const [own, all] = [node.getBoundingClientRect(), element.getBoundingClientRect()];
    if (own.left < all.left || own.right > all.right) view.x += (all.left + all.right - own.left - own.right) / 2;
    if (own.top < all.top || own.bottom > all.bottom) view.y += (all.top + all.bottom - own.top - own.bottom) / 2;
    apply();
  }

  /** @param {WheelEvent} event */
  function onwheel(event) {
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    const pinch = Math.max(-25, Math.min(25, event.deltaY));
    if (event.ctrlKey || event.metaKey) zoom(Math.exp(-pinch / 100), event.clientX - left, event.clientY - top);
    else pan(-event.deltaX, -event.deltaY);
  }

  /** @type {Record<string, () => void>} */
  const keys = { "+": () => zoom(1.25), "=": () => zoom(1.25), "-": () => zoom(0.8), 0: () => fit(0.1) };
  /** @type {HTMLElement} */
  const element = h(
    "div",
    {
      class: "viewport",
      onwheel,
      onkeydown: (/** @type {KeyboardEvent} */ event) => event.ctrlKey || event.metaKey || keys[event.key]?.(),
      onpointerdown: (/** @type {PointerEvent} */ { target, pointerId }) =>
        /** @type {Element} */ (target).closest("a, button") || element.setPointerCapture(pointerId),
      onpointermove: (/** @type {PointerEvent} */ event) =>
        element.hasPointerCapture(event.pointerId) && pan(event.movementX, event.movementY),
    },
    world,
    h(
      "div",
      { class: "zoom" },
      iconButton("plus", "Zoom in", keys["+"]),
      iconButton("minus", "Zoom out", keys["-"]),
      iconButton("fit", "Fit", keys[0]),
    ),
  );

  new ResizeObserver(() => {
    if (!isMoved) fit(LEGIBLE);
    const current = world.querySelector('a[tabindex="0"]');
    if (current instanceof HTMLElement) reveal(current);
  }).observe(element);
  return { element, reveal };
}
