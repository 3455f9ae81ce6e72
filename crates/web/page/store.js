// What the page knows, and who wants to hear when that changes.

import { get, pause, Refusal } from "./api.js";

export const store = {
  /** Set before anything is drawn. */
  project: /** @type {Project} */ ({}),
  /** @type {Map<string, number>} */
  positions: new Map(),
  /** @type {number[][]} */
  children: [],
  /** @type {Map<string, Standing>} */
  standings: new Map(),
  /** @type {Omit<News, "models">} */
  news: { revision: 0, project_revision: 0, errors: [], target_busy: false, jobs: [] },
  isConnected: true,
  /** @type {{ model?: string, tab?: string }} */
  route: {},
  /** The models that the search and the status filter let through, unless neither is in use. @type {Set<string> | undefined} */
  matches: undefined,
};

/** @typedef {"project" | "news" | "route" | "filter"} Topic */

/** @type {[Topic[], (changed: string[]) => void][]} */
const listeners = [];

/** With "news", the listener is given the models whose standing changed. @param {Topic[]} topics @param {(changed: string[]) => void} listener */
export const on = (topics, listener) => listeners.push([topics, listener]);

/** @param {Topic} topic @param {string[]} changed */
export function tell(topic, changed = []) {
  for (const [topics, listener] of listeners) if (topics.includes(topic)) listener(changed);
}

/** @param {string | undefined} name @returns {Model | undefined} */
export const modelNamed = (name) => store.project.models[store.positions.get(name ?? "") ?? -1];

/** @param {string} name @returns {Look} */
export function lookOf(name) {
  const standing = store.standings.get(name);
  return standing?.activity ?? standing?.status ?? "unknown";
}

/** @param {Look[]} looks */
export const modelsThatLook = (...looks) => store.project.models.filter((model) => looks.includes(lookOf(model.name)));

/** Oldest first. */
export const openJobs = () => store.news.jobs.filter((job) => !job.finished_at).reverse();

/** A model, all that it reads and all that reads it. @param {string} name */
export function lineage(name) {
  const { models } = store.project;
  /** @param {(position: number) => number[]} next */
  const reach = (next) => {
    const found = new Set(store.positions.has(name) ? [store.positions.get(name) ?? 0] : []);
    for (const position of found) for (const other of next(position)) found.add(other);
    return [...found].map((position) => models[position].name);
  };
  return new Set([...reach((position) => models[position].parents), ...reach((position) => store.children[position])]);
}

/** @param {string} name @param {string} [tab] */
export const href = (name, tab) => `#/${encodeURIComponent(name)}${tab ? `/${tab}` : ""}`;

export function readRoute() {
  const [, model, tab] = location.hash.split("/");
  const name = new URLSearchParams(`name=${model ?? ""}`).get("name") || undefined;
  // Going from model to model stays on the same tab.
  store.route = { model: name, tab: tab ?? (name && store.route.tab) };
}

/** @param {Project} project */
function adopt(project) {
  store.project = project;
  store.positions = new Map(project.models.map((model, position) => [model.name, position]));
  store.children = project.models.map(() => []);
  for (const [position, model] of project.models.entries()) {
    for (const parent of model.parents) store.children[parent].push(position);
  }
}

/** Follows the server for as long as the page is open. @param {() => Promise<void>} askForToken */
export async function follow(askForToken) {
  for (;;) {
    try {
      // A browser allows few connections to one server, so tabs in the background hold none.
      const wait = store.news.revision > 0 && store.isConnected && !document.hidden;
      const { models, ...news } = /** @type {News} */ (await get("state", { after: store.news.revision, wait }));
      const isReloaded = news.project_revision !== store.project.revision;
      if (isReloaded) adopt(await get("project"));
      for (const [name, standing] of Object.entries(models)) store.standings.set(name, standing);
      Object.assign(store, { news, isConnected: true });
      if (isReloaded) tell("project");
      tell("news", Object.keys(models));
      await (document.hidden
        ? Promise.race([pause(3000), shown()])
        : pause(openJobs().some((job) => job.total > 20) ? 100 : 5));
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (error.status === 401) {
        await askForToken();
        continue;
      }
      store.isConnected = false;
      if (store.project.models) tell("news");
      await pause(1000);
    }
  }
}

let wake = () => {};
document.addEventListener("visibilitychange", () => wake());
const shown = () =>
  new Promise((resolve) => {
    wake = () => resolve(undefined);
  });
