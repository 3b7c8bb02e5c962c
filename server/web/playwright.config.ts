import { existsSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "@playwright/test";

function chromium(): string {
  const folders = process.env.PATH?.split(":") ?? [];
  const paths = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) =>
    folders.map((folder) => join(folder, name)),
  );
  const found = process.env.CHROMIUM ?? paths.find(existsSync);
  if (!found) throw new Error("no Chromium is on PATH: run scripts/setup test, or set CHROMIUM");
  return found;
}

export default defineConfig({
  testDir: "tests",
  // The tests share one service.
  workers: 1,
  forbidOnly: true,
  reporter: "list",
  // These only keep a broken test from hanging.
  timeout: 240_000,
  expect: { timeout: 60_000, toPass: { timeout: 60_000 } },
  use: {
    viewport: { width: 1280, height: 900 },
    actionTimeout: 60_000,
    screenshot: "only-on-failure",
    launchOptions: { executablePath: chromium(), args: ["--disable-gpu", "--disable-quic"] },
  },
});
