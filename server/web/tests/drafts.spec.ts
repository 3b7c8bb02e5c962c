import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { expect, type Page } from "@playwright/test";
import { button, card, IN_FIREFOX, state, test } from "./harness";

const file = (name: string, text: string) => ({ name, mimeType: "text/plain", buffer: Buffer.from(text, "latin1") });
const upload = (page: Page, ...files: ReturnType<typeof file>[]) => page.locator("[type=file]").setInputFiles(files);
const tabs = (page: Page) => page.getByRole("group", { name: "Files" }).getByRole("button");

async function run(page: Page): Promise<string> {
  await button(page, "Run").click();
  await expect(state(page)).toHaveText("succeeded");
  return page.url().split("/").pop() ?? "";
}

async function type(page: Page, text: string): Promise<void> {
  await page.locator(".cm-content").click();
  await page.keyboard.press("Control+Home");
  await page.keyboard.insertText(text);
}

async function drop(page: Page, folder: string): Promise<void> {
  const { x = 0, y = 0 } = (await page.locator(".cm-content").boundingBox()) ?? {};
  const browser = await page.context().newCDPSession(page);
  const drag = { x: x + 50, y: y + 50, data: { items: [], files: [folder], dragOperationsMask: 1 } };
  for (const type of ["dragEnter", "dragOver", "drop"] as const)
    await browser.send("Input.dispatchDragEvent", { type, ...drag });
}

interface Tree {
  name: string;
  text?: string;
  inside?: Tree[];
}

/** Firefox cannot be told to drag from the desktop, so the page gets the entries that such a drag would give. */
async function dropEntries(page: Page, folder: string): Promise<void> {
  const read = (path: string): Tree =>
    statSync(path).isDirectory()
      ? { name: basename(path), inside: readdirSync(path).map((name) => read(join(path, name))) }
      : { name: basename(path), text: readFileSync(path, "utf8") };
  await page.locator(".cm-content").evaluate((editor, tree) => {
    const entry = ({ name, text = "", inside }: Tree): object => ({
      name,
      isFile: !inside,
      isDirectory: !!inside,
      file: (give: (file: File) => void) => give(new File([text], name)),
      createReader: (left = inside?.map(entry) ?? []) => ({
        readEntries: (give: (some: object[]) => void) => give(left.splice(0, 2)),
      }),
    });
    const dataTransfer = { types: ["Files"], items: [{ webkitGetAsEntry: () => entry(tree) }] };
    editor.dispatchEvent(Object.assign(new Event("drop", { bubbles: true, cancelable: true }), { dataTransfer }));
  }, read(folder));
}

function writeTree(folder: string, files: Record<string, string>): void {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

test(
  "a dropped folder becomes the job that the command makes of it",
  IN_FIREFOX,
  async ({ page, service, browserName }) => {
    const folder = join(service.folder, "my model");
    writeTree(folder, {
      Makefile: "model: main.f90\n\t$(FC) -cpp -DN=7 -o $@ $<\n",
      "main.f90": "include 'sizes.par'\nopen(9, file='out/n')\nprint '(i0)', N * m\nend\n",
      "sizes.par": "integer, parameter :: m = 6\n",
      "old.o": "left over",
      "out/.keep": "",
    });
    await page.goto("/#/new");
    await (browserName === "chromium" ? drop : dropEntries)(page, folder);
    await expect(tabs(page)).toHaveText(["Makefile", "main.f90", "sizes.par"]);
    const describe = async (id: string) => {
      await service.finish(id);
      const { name, spec } = await (await service.api(`jobs/${id}`)).json();
      const results = ["sources", "stdout"].map(async (route) => (await service.api(`jobs/${id}/${route}`)).text());
      return [name, spec.folders, ...(await Promise.all(results))];
    };
    const dropped = await describe(await run(page));
    expect(dropped).toEqual(await describe(service.cli("submit", folder)));
    expect(dropped.at(-1)).toBe("42\n");
  },
);

test("a dropped folder is built by its CMakeLists.txt", async ({ page, service }) => {
  const folder = join(service.folder, "with cmake");
  writeTree(folder, {
    "CMakeLists.txt":
      "cmake_minimum_required(VERSION 3.20)\nproject(model C)\nset(N 9)\nconfigure_file(size.h.in size.h)\n" +
      "add_executable(model src/main.c)\ntarget_include_directories(model PRIVATE ${CMAKE_BINARY_DIR})\n",
    "size.h.in": "#define N @N@\n",
    "src/main.c":
      '#include <stdio.h>\n#include "size.h"\nint main(void) {\n  int sum = 0;\n' +
      '#pragma acc parallel loop reduction(+ : sum)\n  for (int i = 0; i <= N; i++) sum += i;\n  printf("%d\\n", sum);\n}\n',
    "src/unused.c": "#error CMake leaves this out\n",
  });
  await page.goto("/#/new");
  await drop(page, folder);
  await expect(tabs(page)).toHaveText(["CMakeLists.txt", "size.h.in", "src/main.c", "src/unused.c"]);
  await tabs(page).filter({ hasText: "src/main.c" }).click();
  await expect(page.locator(".cm-line", { hasText: "sum += i" }).getByText("PTX")).toBeVisible();
  const id = await run(page);
  expect(await (await service.api(`jobs/${id}/stdout`)).text()).toBe("45\n");
});

test(
  "a draft loses nothing to a reload, a second tab, an upload or a deleted job",
  IN_FIREFOX,
  async ({ page, service }) => {
    await page.goto("/#/new");
    await page.getByLabel("Arguments").fill("mine");
    const source = '#include "n.data"\nint main(int c, char **v) { printf("%d %s %d", N, v[1], sizeof "\xe9"); }\n';
    await upload(page, file("first.c", source), file("n.data", "#define N 1\n"), file("blob.bin", "\0\xff"));
    await expect(tabs(page)).toHaveText(["first.c", "n.data", "blob.bininput"]);
    await type(page, "#include <stdio.h>\n");

    const other = await page.context().newPage();
    await other.goto("/#/new");
    await type(other, "#error the other tab\n");
    await page.reload();
    await expect(page.locator(".cm-content")).not.toContainText("the other tab");
    await other.close();
    const job = await run(page);
    await expect(card(page, "Output")).toContainText("1 mine 2");

    await page.getByRole("link", { name: "Run again with changes" }).click();
    await expect(tabs(page)).toHaveCount(3);
    await service.api(`jobs/${job}`, { method: "DELETE" });
    await page.reload();
    const again = await service.api(`jobs/${await run(page)}/sources/blob.bin`);
    expect([...new Uint8Array(await again.arrayBuffer())]).toEqual([0, 255]);

    await page.goto("/#/new");
    await type(page, "// unrun\n");
    await upload(page, file("second.c", "int main(void) {}"));
    await expect(page.getByRole("dialog")).toContainText("first.c would be replaced");
    await button(page, "Replace").click();
    await expect(tabs(page)).toHaveText(["n.data", "blob.bininput", "second.c"]);
    await expect(page.getByLabel("Arguments")).toHaveValue("mine");
    await page.getByLabel("Other drafts").selectOption({ index: 1 });
    await button(page, "Replace").click();
    await expect(page.locator(".cm-content")).toContainText("the other tab");
  },
);
