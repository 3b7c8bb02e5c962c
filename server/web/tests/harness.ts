// A real service in a temporary folder: the binary, its private PostgreSQL and its sandboxes.

import { execFileSync, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { test as base, expect, type Locator, type Page } from "@playwright/test";

export const repository = resolve(import.meta.dirname, "../../..");
const binary =
  process.env.HALOCLINE ?? resolve(repository, process.env.CARGO_TARGET_DIR ?? "target", "debug/halocline");
const env = { ...process.env, DATABASE_URL: undefined, HALOCLINE_URL: undefined, HALOCLINE_TOKEN: undefined };

export class Service {
  readonly folder = mkdtempSync(join(tmpdir(), "halocline-"));
  url = "";
  token = "";
  log = "";
  private server?: ChildProcess;

  /** A second start takes the first one's port. */
  async start(...options: string[]): Promise<void> {
    const address = this.url ? new URL(this.url).host : "127.0.0.1:0";
    const server = spawn(binary, ["serve", "--listen", address, ...options], {
      cwd: this.folder,
      env,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.server = server;
    this.log = "";
    await new Promise<void>((started, failed) => {
      server.stderr.on("data", (text) => (this.log += text).includes("serving http") && started());
      server.on("error", failed).on("exit", () => failed(new Error(`the server ended:\n${this.log}`)));
    });
    const settings = readFileSync(join(this.folder, "halocline-data/client.env"), "utf8");
    [this.url, this.token] = settings.split("\n").map((line) => line.split("=")[1]);
  }

  async stop(): Promise<void> {
    if (this.server?.kill("SIGINT")) await once(this.server, "exit");
  }

  /** Starts an agent, and returns what stops it. */
  agent(options: string[], variables: object): () => Promise<unknown> {
    const agent = spawn(binary, ["agent", ...options], {
      cwd: this.folder,
      env: { ...env, ...variables },
      stdio: "ignore",
    });
    return async () => agent.kill("SIGINT") && once(agent, "exit");
  }

  async remove(): Promise<void> {
    await this.stop();
    rmSync(this.folder, { recursive: true });
  }

  cli(...words: string[]): string {
    return execFileSync(binary, words, { cwd: this.folder, env, encoding: "utf8" }).trim();
  }

  async api(path: string, init: RequestInit = {}): Promise<Response> {
    const response = await fetch(`${this.url}/v1/${path}`, {
      ...init,
      headers: { Authorization: `Bearer ${this.token}` },
    });
    if (!response.ok) throw new Error(await response.text());
    return response;
  }

  async submit(
    source: string,
    spec: object,
    name = "main.c",
  ): Promise<{ id: string; jobs: string[]; submission: string }> {
    const body = new FormData();
    body.append("source", new Blob([source]), name);
    body.append("spec", JSON.stringify(spec));
    return (await this.api("jobs", { method: "POST", body })).json();
  }

  /** Waits for a job's end. */
  async finish(job: string): Promise<void> {
    await (await this.api(`jobs/${job}/events`)).text();
  }

  async doubles(job: string, field: string): Promise<Float64Array> {
    const file = await (await this.api(`jobs/${job}/fields/${field}.npy`)).arrayBuffer();
    return new Float64Array(file, 10 + new DataView(file).getUint16(8, true));
  }
}

export function program(name: string): string {
  return readFileSync(new URL(name, import.meta.url), "utf8");
}

/** Two runs of `ramp.c`, on 1 and 2 ranks, and a third that stops a step earlier. */
interface Ramps {
  sweep: string;
  one: string;
  two: string;
  shorter: string;
}

export const test = base.extend<{ isSignedIn: boolean }, { service: Service; ramps: Ramps }>({
  isSignedIn: [true, { option: true }],
  service: [
    // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern
    async ({}, provide) => {
      const service = new Service();
      await service.start();
      await provide(service);
      await service.remove();
    },
    { scope: "worker" },
  ],
  ramps: [
    async ({ service }, provide) => {
      const sweep = await service.submit(program("ramp.c"), {
        name: "ramp",
        args: ["4"],
        sweep: [{ ranks: 1 }, { ranks: 2 }],
      });
      const shorter = await service.submit(program("ramp.c"), { name: "shorter ramp", args: ["3"] });
      for (const job of [...sweep.jobs, shorter.id]) await service.finish(job);
      await provide({ sweep: sweep.submission, one: sweep.jobs[0], two: sweep.jobs[1], shorter: shorter.id });
    },
    { scope: "worker" },
  ],
  baseURL: ({ service }, provide) => provide(service.url),
  // Every test also shows that no script fails, and that nothing is fetched from elsewhere.
  page: async ({ page, service, isSignedIn }, provide) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    page.on(
      "request",
      (request) =>
        /^(?!data:)/.test(request.url()) && !request.url().startsWith(service.url) && faults.push(request.url()),
    );
    if (isSignedIn) await page.request.post("/v1/session", { headers: { Authorization: `Bearer ${service.token}` } });
    await provide(page);
    expect(faults).toEqual([]);
  },
});

export const IN_FIREFOX = { tag: "@firefox" };

export function card(page: Page, title: string): Locator {
  return page.getByRole("region", { name: title, exact: true });
}

export function button(within: Page | Locator, name: string): Locator {
  return within.getByRole("button", { name, exact: true });
}

export function state(page: Page): Locator {
  return page.locator(".about .badge");
}

/** Points at a place of a heat map, given as shares of its sides, and reads the cell there. */
export async function probe(within: Locator, x: number, y: number): Promise<{ index: number[]; value: number }> {
  const map = within.locator("canvas[aria-busy=false]");
  let [index, value] = ["", ""];
  // A page that is still filling up may move the map from under the pointer.
  await expect(async () => {
    const { width = 0, height = 0 } = (await map.boundingBox()) ?? {};
    await map.hover({ position: { x: x * width, y: y * height } });
    const hovered = await map.boundingBox();
    // The readout follows the pointer by a frame.
    await map.evaluate(() => new Promise(requestAnimationFrame));
    [, index, value] = /\[(.*)\] = (\S+)/.exec(await within.locator("output").innerText()) ?? [];
    expect(value).toBeDefined();
    expect(await map.boundingBox()).toEqual({ ...hovered, width, height });
  }).toPass();
  return { index: index.split("][").map(Number), value: Number(value) };
}
