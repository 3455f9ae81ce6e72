// Numbers, times and outcomes as people say them.

/** @type {Record<Look, [string, string]>} */
export const LOOKS = {
  failed: ["Failed", "Its last run failed"],
  broken: ["Broken", "Its file has errors"],
  differs: ["Differs", "Its last verify found rows that differ from a full rebuild"],
  running: ["Running", "It is being worked on"],
  queued: ["Queued", "It is waiting for its turn"],
  edited: ["Edited", "Its definition has changed since its last run"],
  behind: ["Behind", "A table that it reads has been written since its last run"],
  new: ["Not built", "It has never run"],
  built: ["Built", "Its last run succeeded"],
  source: ["Source", "Something else maintains this table"],
  disabled: ["Disabled", "Runs leave it out"],
  unknown: ["Unknown", "The target has not answered yet"],
};

/** @param {number} value */
export const number = (value) => value.toLocaleString("en-US");

/** @param {number} value @param {string} noun */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} value */
export function bytes(value) {
  const power = Math.min(5, Math.floor(Math.log2(value || 1) / 10));
  return `${Number((value / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  return seconds < 100 ? `${seconds.toFixed(1)} s` : `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
}

/** @param {string} instant */
export const clock = (instant) =>
  new Date(instant).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });

/** @param {string} instant */
export function relative(instant) {
  const minutes = (Date.parse(instant) - Date.now()) / 60_000;
  if (Math.abs(minutes) < 1) return "just now";
  if (Math.abs(minutes) < 60) return RELATIVE.format(Math.trunc(minutes), "minute");
  if (Math.abs(minutes) < 48 * 60) return RELATIVE.format(Math.round(minutes / 60), "hour");
  return RELATIVE.format(Math.round(minutes / 60 / 24), "day");
}

/** @param {Counts} counts */
export function written(counts) {
  const verbs = /** @type {const} */ (["inserted", "updated", "deleted"]);
  const parts = verbs.filter((verb) => counts[verb]).map((verb) => `${number(counts[verb])} ${verb}`);
  return parts.join(", ") || "no rows written";
}

/** Empty if nothing differs. @param {Tally} counts */
export function tally(counts) {
  const kinds = /** @type {const} */ (["missing", "extra", "changed"]);
  return kinds
    .filter((kind) => counts[kind])
    .map((kind) => count(counts[kind], `${kind} row`))
    .join(", ");
}

/** @param {string} kind */
export const storesRows = (kind) => kind === "table" || kind === "incremental";

/** @param {string} kind @param {Counts & { action: string, reason: string }} run */
export function outcome(kind, run) {
  if (run.action === "fail" || run.action === "skip") return run.reason;
  return storesRows(kind) ? written(run) : ({ assertion: "passed", view: "view created" }[kind] ?? run.reason);
}

/** @param {Model} model */
export const kindOf = (model) => model.strategy ?? (model.kind === "declaration" ? "source" : model.kind);

/** @param {Job} job */
export function jobTitle(job) {
  const names = job.models.map((name) => name.slice(name.lastIndexOf(".") + 1));
  const subject = names.length > 2 ? count(names.length, "model") : names.join(" and ") || "everything";
  if (job.cause === "schedule") return "Scheduled refresh";
  if (job.cause === "save") return `Saved ${subject}`;
  if (job.retry) return `Retry partitions of ${subject}`;
  return `${job.full ? "Full refresh of" : capital(job.action)} ${subject}`;
}

/** @param {Job} job */
export function jobResult(job) {
  if (job.error) return job.error.message;
  if (job.waiting_for) return `waiting for ${job.waiting_for}, which another program is using`;
  if (job.status === "queued") return "queued";
  if (job.status === "running") return `${number(job.done)} of ${number(job.total)}`;
  const verbs = /** @type {const} */ (["succeeded", "failed", "skipped"]);
  const names = job.action === "verify" ? ["equal", "failed", "skipped"] : verbs;
  const parts = verbs.flatMap((verb, at) => (job[verb] ? `${number(job[verb])} ${names[at]}` : []));
  return [...(job.status === "cancelled" ? ["cancelled"] : []), ...parts].join(", ") || "nothing to do";
}
