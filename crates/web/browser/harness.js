// Projects in throwaway folders, served by the built binary and opened in headless Chromium.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { chromium } from "playwright-core";

const BINARY = resolve(process.env.DRIPSTONE_BINARY ?? join(import.meta.dirname, "../../../target/debug/dripstone"));
const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("DRIPSTONE_"));
const ENVIRONMENT = { ...Object.fromEntries(inherited), DRIPSTONE_NO_DOWNLOADS: "1" };

export function launch() {
  const names = ["chromium", "chromium-browser", "google-chrome"];
  const onPath = names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  const executablePath = process.env.CHROMIUM ?? onPath.find(existsSync);
  if (!executablePath) throw new Error("no Chromium on PATH: install it, or name it in CHROMIUM");
  const offline = ["quic", "background-networking", "component-update", "sync", "gpu"].map((it) => `--disable-${it}`);
  const args = [...offline, "--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath, args });
}

export class Project {
  constructor(files = {}) {
    this.folder = mkdtempSync(join(tmpdir(), "dripstone-page-"));
    for (const [path, text] of Object.entries(files)) this.save(path, text);
  }

  save(path, text) {
    mkdirSync(dirname(join(this.folder, path)), { recursive: true });
    writeFileSync(join(this.folder, path), text);
  }

  /** Gives what the command printed, and throws unless it succeeded. */
  async run(words, environment = {}) {
    const options = { cwd: this.folder, env: { ...ENVIRONMENT, ...environment }, timeout: 120_000 };
    return (await promisify(execFile)(BINARY, words, options)).stdout;
  }

  async query(sql, ...flags) {
    return (await this.run(["query", "--format", "csv", ...flags, sql])).trim().split("\n").slice(1);
  }

  async serve(flags = [], environment = {}) {
    const env = { ...ENVIRONMENT, ...environment };
    this.server = spawn(BINARY, ["serve", "--port", "0", ...flags], { cwd: this.folder, env });
    this.log = "";
    this.server.stderr.on("data", (text) => {
      this.log += text;
    });
    for await (const line of createInterface(this.server.stdout)) {
      this.url = line.match(/http:\S+/)?.[0];
      if (this.url) return this;
    }
    throw new Error(`the server did not start: ${this.log}`);
  }

  /** With a body, it is a POST. */
  async api(path, body) {
    const posted = body && {
      method: "POST",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    };
    return (await fetch(`${this.url}/api/${path}`, posted)).json();
  }

  /** Gives the server's exit status. */
  async stop() {
    if (this.server?.exitCode === null) {
      this.server.kill("SIGINT");
      await once(this.server, "exit");
    }
    return this.server?.exitCode;
  }

  async remove() {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }
}

/** A project that is gone when the test `t` is over. */
export function project(t, files) {
  const made = new Project(files);
  t.after(() => made.remove());
  return made;
}

/** Runs `check` until it no longer throws. */
export async function eventually(check) {
  const deadline = Date.now() + 30_000;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await new Promise((resolve) => setTimeout(resolve, 40));
    }
  }
}

export const ENDLESS = "SELECT sum(a * b % 7 + c) AS n FROM range(30000) x(a), range(30000) y(b), range(30000) z(c)";

/** Eight layers of incremental models, each reading up to three near it in earlier layers. */
export function layeredModels(total) {
  const width = Math.ceil(total / 8);
  const layers = ["source", "staging", "clean", "joined", "core", "mart", "metric", "report"];
  const name = (layer, place) => `${layers[layer]}_${place % width}`;
  const files = Array.from({ length: total }, (_, at) => {
    const [layer, place] = [Math.floor(at / width), at % width];
    const parents = layer
      ? [
          name(layer - 1, place - (place % 2)),
          name(layer - 1, place + (at % 7)),
          name(Math.max(0, layer - 3), place * 3),
        ]
      : [];
    const reads = parents.slice(0, at % 11 ? 1 + (at % 2) : 3).map((it) => `SELECT * FROM \${ref("${it}")}`);
    const text = `config { type: "incremental", uniqueKey: ["id"] }\n${reads.join(" UNION ") || "SELECT 1 AS id"}\n`;
    return [`definitions/${layers[layer]}/${name(layer, place)}.sqlx`, text];
  });
  return Object.fromEntries(files);
}
