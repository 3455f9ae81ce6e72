// Prints the seconds that one of the benchmark's page workloads takes. Usage: measure.js save | measure.js view MODELS

import { launch, layeredModels, Project } from "./harness.js";

/** Resolves with the time of the first frame drawn after `selector` matches `count` elements that hold `text`. */
function painted([selector, count, text]) {
  const matches = () => [...document.querySelectorAll(selector)].filter((it) => it.textContent.includes(text));
  window.painted = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (matches().length < count) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
    });
    observer.observe(document, { subtree: true, childList: true, attributes: true });
  });
}

/** Milliseconds for the browser to finish starting. */
const SETTLING = 1500;

const workloads = {
  async save(project, page) {
    const model = (word) => `-- @materialize: true\nSELECT range AS id, '${word}' AS word FROM range(1000)\n`;
    project.save("models/small.sql", model("before"));
    await project.run(["run"]);
    await project.serve();
    await page.goto(`${project.url}/#/main.small/rows`);
    await page.getByRole("cell", { name: "before" }).first().waitFor();
    await page.waitForTimeout(SETTLING);
    await page.evaluate(painted, ["td", 100, "after"]);
    const started = Date.now();
    project.save("models/small.sql", model("after"));
    return (await page.evaluate(() => window.painted)) - started;
  },

  async view(project, page, models) {
    for (const [path, text] of Object.entries(layeredModels(models))) project.save(path, text);
    await project.run(["run"]);
    await page.waitForTimeout(SETTLING);
    await page.addInitScript(painted, ['#stage a[data-look="built"]', models, ""]);
    const started = Date.now();
    await project.serve();
    await page.goto(project.url);
    return (await page.evaluate(() => window.painted)) - started;
  },
};

const [name, size] = process.argv.slice(2);
const [project, browser] = [new Project(), await launch()];
const limit = setTimeout(() => browser.close(), 600_000);
try {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
  console.log((await workloads[name](project, page, Number(size))) / 1000);
} finally {
  clearTimeout(limit);
  await Promise.all([browser.close(), project.remove()]);
}
