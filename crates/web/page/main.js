import "./graph/stage.js";
import "./header.js";
import "./sidebar.js";
import { useToken } from "./api.js";
import { closeDetail, detail, drawDetail } from "./detail.js";
import { byId, fill, h } from "./dom.js";
import { dialog } from "./overlays.js";
import { drawOverview, overview } from "./overview.js";
import { follow, modelNamed, on, readRoute, store, tell } from "./store.js";
import { empty, prose } from "./widgets.js";

function drawPanel() {
  const [panel, model] = [byId("panel"), modelNamed(store.route.model)];
  byId("main").classList.toggle("with-model", !!model);
  if (model) {
    if (!detail.isConnected) fill(panel, detail);
    return drawDetail(model);
  }
  closeDetail();
  if (store.route.model) {
    const back = h("a", { class: "button", href: "#/" }, "Back to the overview");
    return fill(panel, empty(`There is no model ${store.route.model}`, "It may have been renamed or removed.", back));
  }
  if (!overview.isConnected) fill(panel, overview);
  drawOverview();
}

let tries = 0;

async function askForToken() {
  const input = h("input", { type: "password", "aria-label": "Token", required: true, pattern: "[!-~]+" });
  const text = tries++ ? "That is not the token. Try again." : "Enter the `DRIPSTONE_TOKEN` that it was started with.";
  const token = await dialog("This server needs a token", (close) => {
    /** @param {Event} event */
    const onsubmit = (event) => {
      event.preventDefault();
      close(input.value);
    };
    const submit = h("button", { class: "button primary" }, "Open");
    return h("form", { onsubmit }, h("p", {}, prose(text)), input, h("footer", {}, submit));
  });
  useToken(token);
}

on(["news", "route"], drawPanel);
let resizing = 0;
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => store.project.models && drawPanel(), 200);
});
addEventListener("hashchange", () => {
  readRoute();
  if (store.project.models) tell("route");
});
readRoute();
follow(askForToken);
