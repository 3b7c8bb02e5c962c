// The dashboard as a computing centre runs it: over HTTPS, with single sign-on, in front of Slurm.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "@playwright/test";
import { button, card, IN_FIREFOX, repository, Service, state, test } from "./harness";

async function freePort(): Promise<number> {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}

test("over HTTPS, a link and single sign-on both sign in", IN_FIREFOX, async ({ browser }) => {
  const service = new Service();
  const cwd = service.folder;
  const request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=localhost";
  execFileSync("openssl", request.split(" "), { cwd, stdio: "ignore" });
  const provider = spawn("python3", [join(repository, "cli/tests/service/harness/provider.py"), "http"], { cwd });
  const context = await browser.newContext({ ignoreHTTPSErrors: true });
  try {
    const issuer = String(await once(provider.stdout, "data")).trim();
    // The provider is at 127.0.0.1, so that to a browser the way back from it crosses sites.
    service.url = `http://127.0.0.1:${await freePort()}`;
    const url = `https://localhost:${new URL(service.url).port}`;
    const tls = `--agents 0 --tls-cert cert.pem --tls-key key.pem --url ${url}`;
    const oidc = `--oidc-issuer ${issuer} --oidc-client halocline --oidc-secret secret --oidc-role ocean=user`;
    await service.start(...`${tls} ${oidc}`.split(" "));

    const page = await context.newPage();
    await page.goto(/https\S+sign-in\S+/.exec(service.log)?.[0] ?? "");
    await expect(page.getByRole("banner")).toContainText("admin");
    expect(await context.cookies()).toMatchObject([{ secure: true, httpOnly: true }]);
    await button(page, "Sign out").click();

    async function signOn(groups: string[]) {
      writeFileSync(join(cwd, "claims.json"), JSON.stringify({ sub: "1", preferred_username: "ada", groups }));
      await page.getByRole("link", { name: "Use single sign-on" }).click();
    }
    await signOn(["guests"]);
    await expect(page.getByRole("alert")).toContainText("none of the groups");
    await signOn(["ocean"]);
    await expect(page.getByRole("banner")).toContainText("ada");
    await page.reload();
    await expect(page.getByText("No jobs yet")).toBeVisible();
  } finally {
    await context.close();
    provider.kill();
    await service.remove();
  }
});

const SITE = `name = "cluster"
poll = "300ms"
[[partition]]
name = "urgent"
ranks_per_node = 4
accounts = ["ice"]
[[partition]]
name = "test"
ranks_per_node = 4
accounts = ["physics", "ocean"]
qos = ["normal", "long"]`;

test("the scheduler's options reach a real Slurm, and its reasons come back", async ({ page, service }) => {
  test.skip(process.getuid?.() !== 0, "NOT TESTED: only root can start a private Slurm");
  const folder = mkdtempSync(join(tmpdir(), "slurm-"));
  // munged insists that all can reach its socket.
  chmodSync(folder, 0o755);
  const variables = { SLURM_CONF: join(folder, "slurm.conf") };
  const slurm = (line: string) =>
    execFileSync("sh", ["-c", line], { cwd: repository, env: { ...process.env, ...variables }, encoding: "utf8" });
  slurm(`scripts/private-slurm start ${folder} && scontrol update partition=test state=down`);
  writeFileSync(join(service.folder, "site.toml"), SITE);
  const stop = service.agent(["--launcher", "slurm", "--work", "slurm", "--site", "site.toml"], variables);
  try {
    await expect.poll(() => service.cli("devices")).toContain("cluster");
    await page.goto("/#/new?example=pi");
    await page.getByLabel(/^Ranks/).fill("2");
    await page.getByText("Name, limits and optimisation").click();
    await page.getByLabel("Time limit, minutes").fill("30");
    await page.getByLabel("Memory, GiB").fill("0.5");
    await page.getByText("Scheduler", { exact: true }).click();
    await page.getByLabel("Partition").selectOption("test");
    await expect(page.getByLabel("Account").getByRole("option")).toHaveText(["default", "physics", "ocean"]);
    await page.getByLabel("Account").selectOption("ocean");
    await page.getByLabel("QOS").selectOption("long");
    await page.getByLabel("Nodes").fill("1");
    await button(page, "Run").click();

    await expect(page.locator(".about")).toContainText(/scheduler's job \d+: PENDING \(PartitionDown\)/);
    // With no database of accounts, Slurm takes the QOS and does not list it.
    expect(slurm("squeue -h -o '%P %a %D %C %m %l'")).toMatch(/^test ocean 1 2 512M 3\d:00\n$/);
    slurm("scontrol update partition=test state=up");
    await expect(state(page)).toHaveText("succeeded");
    await page.getByRole("link", { name: "Files" }).click();
    await expect(card(page, "The job")).toContainText("qos long");
  } finally {
    await stop();
    slurm(`scripts/private-slurm stop ${folder}`);
    rmSync(folder, { recursive: true });
  }
});
