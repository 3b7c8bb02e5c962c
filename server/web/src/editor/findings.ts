// What the compiler and the runtime say about a program's lines.

import { get, getText, optional, url } from "../api/client";
import type { Diagnostic, Span } from "../api/types";

export interface Place {
  file: string;
  line: number;
}

export interface Mark extends Place, Partial<Pick<Span, "column" | "length">> {
  tone: "error" | "warning" | "note";
  text: string;
  /** Shown under the pointer only. */
  more?: string;
  /** The kernel that starts on this line. */
  kernel?: string;
}

export interface Region extends Place {
  title: string;
  remarks: Mark[];
}

export interface Findings {
  diagnostics: Diagnostic[];
  regions: Region[];
  ptx: string;
}

/** `halocline build --in-copy` builds a project in such a folder, and CMake gives the compiler whole paths. */
const COPY = /^\/.*\/halocline-\w+\/submitted\//;

/** The compiler names a file by the path that reached it. */
function submittedName(given: string): string {
  const path = given.replace(COPY, "");
  return decodeURIComponent(
    new URL(path.split("/").map(encodeURIComponent).join("/"), "file:///job/").pathname,
  ).replace(/^\/job\//, "");
}

/** Reads `FILE:LINE`. */
export function parsePlace(at: string | null): Place | undefined {
  const match = /^(.+):([1-9]\d*)$/.exec(at ?? "");
  return match ? { file: submittedName(match[1]), line: Number(match[2]) } : undefined;
}

function parseReport(report: string): Region[] {
  const regions: Region[] = [];
  for (const line of report.split("\n")) {
    const head = /^(\S.*?:\d+): (.*)$/.exec(line);
    const remark = /^\s+(\d+|.+?:\d+), (.*)$/.exec(line);
    const start = parsePlace(head?.[1] ?? null);
    const region = regions.at(-1);
    if (head && start) {
      regions.push({ ...start, title: head[2], remarks: [] });
    } else if (remark && region) {
      const place = parsePlace(remark[1]) ?? { file: region.file, line: Number(remark[1]) };
      const tone = remark[2].startsWith("warning: ") ? "warning" : "note";
      region.remarks.push({ ...place, tone, text: remark[2], kernel: /^kernel (\S+),/.exec(remark[2])?.[1] });
    }
  }
  return regions;
}

export async function loadFindings(job: string, signal?: AbortSignal): Promise<Findings> {
  const [diagnostics, report, ptx] = await Promise.all([
    optional(get<Diagnostic[]>(url("jobs", job, "diagnostics"), signal)),
    optional(getText(url("jobs", job, "report"), signal)),
    optional(getText(url("jobs", job, "ptx"), signal)),
  ]);
  for (const [span] of diagnostics?.flatMap(({ labels }) => labels) ?? []) span.file = submittedName(span.file);
  return { diagnostics: diagnostics ?? [], regions: parseReport(report ?? ""), ptx: ptx ?? "" };
}

export function toneOf({ severity }: Diagnostic): Mark["tone"] {
  return severity === "warning" || severity === "note" ? severity : "error";
}

export function marksOf({ diagnostics, regions }: Findings): Mark[] {
  const labels = diagnostics.flatMap((diagnostic) =>
    diagnostic.labels.map(([span, remark], index): Mark => {
      if (index > 0) return { ...span, tone: "note", text: remark };
      const more = [remark, diagnostic.help].filter(Boolean).join("\n");
      return { ...span, tone: toneOf(diagnostic), text: diagnostic.message, more };
    }),
  );
  return [...labels, ...regions.flatMap((region) => region.remarks)];
}

/** Each kernel is a module of its own, or a comment that says why it has none yet. */
export function ptxOf(ptx: string, kernel: string): string {
  const modules = ptx.split(/^(?=\.version |\/\/ \S+ needs )/m);
  const isOwn = (module: string) => module.includes(`.entry ${kernel}(`) || module.startsWith(`// ${kernel} `);
  return modules.find(isOwn)?.trimEnd() ?? ptx;
}
