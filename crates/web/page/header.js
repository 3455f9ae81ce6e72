// The top of the page: where it writes, what is running, and what stands in the way.

import { cancel, reload, start, verifyAll } from "./actions.js";
import { byId, fill, h, icon, show } from "./dom.js";
import { showKeys } from "./keys.js";
import { toast } from "./overlays.js";
import { modelsThatLook, on, openJobs, store } from "./store.js";
import { button, dot, iconButton, prose } from "./widgets.js";
import { capital, jobResult, jobTitle } from "./words.js";

const root = document.documentElement;
root.dataset.theme = localStorage.getItem("theme") ?? "";

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = other === system ? "" : other;
  localStorage.setItem("theme", root.dataset.theme);
}

const work = h("div", { class: "work" });
const title = h("span", { class: "title" });
const result = h("span", { class: "muted" });
const progress = h("progress", { "aria-label": "Models done" });

function drawHeader() {
  const { name, target, engine, environment, watching, models } = store.project;
  fill(
    byId("header"),
    h(
      "a",
      { class: "brand", href: "#/", title: "Overview" },
      h("img", { src: "icon.svg", alt: "Dripstone" }),
      h("h1", {}, name),
    ),
    h("span", { class: "fact", title: `The target, on ${engine}` }, icon("target"), h("span", {}, target)),
    environment && h("span", { class: "tag", title: "The environment" }, environment),
    watching
      ? h(
          "span",
          { class: "fact", title: "A new or edited model is refreshed when its file is saved" },
          icon("eye"),
          h("span", {}, "Watching files"),
        )
      : button("Reload files", reload, { style: "quiet" }),
    work,
    button("Verify all", verifyAll, {
      icon: "check",
      style: "quiet",
      disabled: !models.some((model) => model.verifiable),
    }),
    button("Refresh all", () => start({ action: "refresh" }), { icon: "refresh", disabled: !models.length }),
    iconButton("theme", "Switch between light and dark", switchTheme),
    iconButton("keys", "Keyboard shortcuts", showKeys),
  );
}

function drawWork() {
  const [job, ...queued] = openJobs();
  show(
    work,
    job?.id ?? 0,
    () => job && [dot("running"), title, progress, result, button("Cancel", () => cancel(job), { icon: "stop" })],
  );
  if (job) {
    title.textContent = jobTitle(job);
    result.textContent = result.title = jobResult(job) + (queued.length ? ` · ${queued.length} more queued` : "");
    Object.assign(progress, { max: job.total || 1, value: job.done });
  }
  const failed = modelsThatLook("failed", "broken", "differs").length;
  const mark = job ? "Running · " : failed ? `${failed} failed · ` : "";
  document.title = `${mark}${store.project.name} · Dripstone`;
}

function drawNotices() {
  const { errors, target_busy } = store.news;
  /** @param {Look} look @param {Child[]} text */
  const notice = (look, ...text) => h("p", { "data-look": look }, dot(look), h("span", {}, text));
  show(byId("notices"), [store.isConnected, errors, target_busy], () => [
    !store.isConnected &&
      notice(
        "failed",
        prose("The server does not answer. This page carries on once `dripstone serve` is running again."),
      ),
    target_busy &&
      notice("behind", "Another program is using the target. What is shown may be out of date until it lets go."),
    errors.map((it) =>
      notice(
        "failed",
        it.file && h("code", {}, `${it.file}:${it.line}`),
        " ",
        prose([capital(it.message), ...it.hints.map(capital)].join(". ")),
      ),
    ),
  ]);
}

/** @type {Set<number> | undefined} */
let finished;

function announce() {
  const done = store.news.jobs.filter((job) => job.finished_at);
  for (const job of done.filter((job) => finished && !finished.has(job.id))) {
    if (job.cause !== "request" && job.status === "succeeded") continue;
    toast(dot(jobLook(job)), h("b", {}, jobTitle(job)), h("span", { class: "muted" }, jobResult(job)));
  }
  finished = new Set(done.map((job) => job.id));
}

/** @param {Job} job @returns {Look} */
export const jobLook = ({ status }) =>
  status === "succeeded" ? "built" : status === "cancelled" ? "disabled" : status;

on(["project"], drawHeader);
on(["news"], () => {
  drawWork();
  drawNotices();
  announce();
});
