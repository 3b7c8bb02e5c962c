import AxeBuilder from "@axe-core/playwright";
import { expect } from "@playwright/test";
import { button, test } from "./harness";

for (const [colorScheme, width] of [
  ["light", 1280],
  ["dark", 380],
] as const) {
  test(`every page passes axe and fits the window: ${colorScheme}, ${width} wide`, async ({ page, ramps }) => {
    async function check(name: string) {
      const { violations } = await new AxeBuilder({ page })
        .options({ resultTypes: ["violations"] })
        .setLegacyMode()
        .analyze();
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect
        .soft(
          serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`)),
          name,
        )
        .toEqual([]);
      expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), name).toBeLessThanOrEqual(width);
    }
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const job = `jobs/${ramps.two}`;
    const pages = {
      "jobs?search=ramp": "shorter ramp",
      new: "no errors",
      [job]: "Point at a cell",
      [`${job}/fields?field=cube`]: "Across axis",
      [`${job}/performance`]: "Whole run",
      [`${job}/source?file=main.c&line=27`]: "no errors",
      [`${job}/details`]: "Outcome",
      [`sweeps/${ramps.sweep}`]: "Efficiency",
      [`compare/${ramps.one}/${ramps.shorter}?field=u`]: "largest difference",
      cluster: "Your usage",
      "api?search=field&schema=Field": "Outermost axis first",
      access: "client.env",
    };
    for (const [address, landmark] of Object.entries(pages)) {
      await page.goto(`/#/${address}`);
      await expect(page.getByText(landmark).first()).toBeVisible();
      await check(address);
    }
    await button(page, "Edit admin").click();
    await check("a dialog");
    await page.keyboard.press("Escape");
    await expect(button(page, "Edit admin")).toBeFocused();
    await button(page, "Sign out").click();
    await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
    await check("signing in");
  });
}

test.describe("on a dense screen", () => {
  test.use({ deviceScaleFactor: 2 });

  test("a canvas has two of its pixels to each of the page's", async ({ page, ramps }) => {
    for (const [tab, selector] of [
      ["fields", ".heat-map canvas"],
      ["performance", ".timeline canvas"],
    ]) {
      await page.goto(`/#/jobs/${ramps.two}/${tab}`);
      const density = () => page.locator(selector).evaluate((it: HTMLCanvasElement) => it.height / it.clientHeight);
      await expect.poll(density).toBeCloseTo(2, 1);
    }
  });
});
