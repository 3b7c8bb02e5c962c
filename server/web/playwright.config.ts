import { existsSync } from "node:fs";
import { join } from "node:path";
import { defineConfig } from "@playwright/test";

/** The first of these programs that is on PATH, unless the variable names another. */
function browser(variable: string, names: string[]): string {
  const folders = process.env.PATH?.split(":") ?? [];
  const found = process.env[variable] ?? names.flatMap((name) => folders.map((it) => join(it, name))).find(existsSync);
  if (!found) throw new Error(`no ${names[0]} is on PATH: run scripts/setup test, or set ${variable}`);
  return found;
}

const chromium = browser("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]);
const firefox = browser("FIREFOX", ["firefox", "firefox-esr"]);

export default defineConfig({
  testDir: "tests",
  // Each browser's tests share one service, and the browsers run side by side.
  workers: 2,
  forbidOnly: true,
  reporter: "list",
  // These only keep a broken test from hanging.
  timeout: 240_000,
  expect: { timeout: 60_000, toPass: { timeout: 60_000 } },
  use: {
    viewport: { width: 1280, height: 900 },
    actionTimeout: 60_000,
    screenshot: "only-on-failure",
  },
  projects: [
    {
      name: "chromium",
      workers: 1,
      use: { launchOptions: { executablePath: chromium, args: ["--disable-gpu", "--disable-quic"] } },
    },
    {
      name: "firefox",
      workers: 1,
      // The tests of what is shown and of what is kept, where browsers differ most.
      grep: /@firefox/,
      // This channel drives a stock Firefox, through WebDriver BiDi. Playwright is held at 1.64,
      // since later ones need `emulation.setMediaFeaturesOverride`, which Firefox ESR 153 lacks.
      use: { browserName: "firefox", channel: "moz-firefox", launchOptions: { executablePath: firefox } },
    },
  ],
});
