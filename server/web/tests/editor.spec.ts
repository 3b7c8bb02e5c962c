import { expect } from "@playwright/test";
import { button, card, probe, state, test } from "./harness";

test("an example runs, its residual falls, and the heat map has the field's values", async ({ page, service }) => {
  await page.goto("/#/new");
  await page.getByLabel("Example").selectOption("jacobi");
  await page.getByLabel(/^Ranks/).fill("2");
  await button(page, "Run").click();
  await expect(state(page)).toHaveText("succeeded");
  const job = page.url().split("/").pop() ?? "";

  const [, steps, last] = /iterations (\d+) residual (\S+)/.exec(await card(page, "Output").innerText()) ?? [];
  const plot = card(page, "Residual").getByRole("img");
  await expect(plot).toHaveAccessibleName(new RegExp(`to ${Number(Number(last).toPrecision(5))} in ${steps} steps`));
  // The plot is drawn anew, and moves, as the rest of the page arrives.
  await expect(async () => {
    const residuals: number[] = [];
    const { width = 0 } = (await plot.locator(".u-over").boundingBox()) ?? {};
    for (const share of [0.02, 0.1, 0.3]) {
      await plot.locator(".u-over").hover({ position: { x: share * width, y: 20 } });
      residuals.push(Number(await plot.locator(".u-value").last().innerText()));
    }
    expect(residuals[0]).toBeGreaterThan(residuals[1]);
    expect(residuals[1]).toBeGreaterThan(residuals[2]);
  }).toPass();

  const field = await service.doubles(job, "A");
  for (const [x, y] of [
    [0.01, 0.5],
    [0.3, 0.9],
    [0.98, 0.02],
  ]) {
    const { index, value } = await probe(card(page, "Fields"), x, y);
    expect(Math.abs(index[0] - 157 * y) + Math.abs(index[1] - 203 * x)).toBeLessThan(3);
    expect(value).toBe(field[index[0] * 203 + index[1]]);
  }
});

const BROKEN = `#include <stdio.h>\r
#include "sizes é.h"\r
/* caf\xe9 */\r
int main(void) {\r
    int total = 0;\r
#pragma acc parallel loop reduction(+:total)\r
    for (int i = 0; i < N; i++) total += j;\r
    printf("total %d\\n", total);\r
}\r
`;

test("dropped files are checked as they are edited, and a compile error is fixed", async ({ page, service }) => {
  await page.goto("/#/new");
  const main = Buffer.from(BROKEN.replace(" é.h", " \xc3\xa9.h"), "latin1");
  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([new Uint8Array(bytes)], "main.c"));
      transfer.items.add(new File(["#define N 10\n"], "sizes é.h"));
      return transfer;
    },
    [...main],
  );
  await page.getByRole("textbox", { name: "main.c" }).dispatchEvent("drop", { dataTransfer });
  await expect(card(page, "Compiler")).toContainText("1 error");
  await expect(page.locator(".cm-lintRange-error")).toHaveText("j");

  // Until they are edited, the files go as the very bytes that were dropped.
  await button(page, "Run").click();
  await expect(page.getByRole("alert")).toContainText("main.c:7");
  const sent = await service.api(`jobs/${page.url().split("/").pop()}/sources/main.c`);
  expect(Buffer.from(await sent.arrayBuffer())).toEqual(main);
  await page.getByRole("link", { name: "Fix it in the editor" }).click();

  await expect(page.locator(".cm-line:has-text('total += j') + .remark")).toContainText("undeclared identifier");
  await button(card(page, "Compiler"), "main.c:7").click();
  for (const key of ["End", "ArrowLeft", "Backspace", "i"]) await page.keyboard.press(key);
  await page.reload();
  await expect(card(page, "Compiler")).toContainText("1 region, no errors");
  await page.locator(".cm-line", { hasText: "total += i" }).getByText("PTX").click();
  await expect(page.getByRole("dialog")).toContainText(".entry main_7");
  await page.keyboard.press("Escape");

  await page.getByLabel("Arguments").fill("'open");
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("alert")).toContainText("quote that is not closed");
  await page.getByLabel("Arguments").clear();
  await page.keyboard.press("Control+Enter");
  await expect(card(page, "Output")).toContainText("total 45");
  await expect.poll(async () => (await (await service.api("jobs?search=check")).json()).jobs).toEqual([]);
});
