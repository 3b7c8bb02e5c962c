// A job that is being written, and how it becomes a submission.

import { join, split } from "shlex";
import { get, request, url } from "../api/client";
import type { Job, Spec, Submitted } from "../api/types";
import { parseNumber } from "../lib/format";
import { content, fromJob, type JobFile } from "./files";

/** Each as it is typed. */
export const NO_SETTINGS = {
  name: "",
  ranks: "1",
  grid: "",
  device: "auto",
  args: "",
  flags: "",
  opt: "",
  fma: false,
  check: false,
  gpus: "",
  minutes: "",
  gibibytes: "",
  priority: "",
  partition: "",
  account: "",
  qos: "",
  nodes: "",
  compile: "",
};

export type Settings = typeof NO_SETTINGS;

export interface Draft {
  files: JobFile[];
  settings: Settings;
  /** It holds work that exists nowhere else. */
  isEdited: boolean;
  /** The example whose files these still are. */
  example?: string;
}

function words(what: string, text: string): string[] {
  try {
    return split(text);
  } catch {
    throw new Error(`${what} have a quote that is not closed`);
  }
}

export function compileSpec({ flags, fma, compile }: Settings): Partial<Spec> {
  return { flags: words("the flags", flags), fma, compile: words("the files to compile", compile) };
}

export function runSpec(settings: Settings): Partial<Spec> {
  const counts = settings.ranks
    .split(/[\s,]+/)
    .filter(Boolean)
    .map(Number);
  if (!counts.length || !counts.every((ranks) => Number.isInteger(ranks) && ranks > 0)) {
    throw new Error("give the ranks as a number, or for a sweep as several: 1, 2, 4");
  }
  const scaled = (text: string, unit: number) => (text ? Math.round(Number(text) * unit) : undefined);
  return {
    ...compileSpec(settings),
    name: settings.name.trim() || undefined,
    ranks: Math.max(...counts),
    sweep: counts.length > 1 ? counts.map((ranks) => ({ ranks })) : undefined,
    grid: settings.grid.trim() || undefined,
    device: settings.device,
    check: settings.check,
    args: words("the arguments", settings.args),
    opt: parseNumber(settings.opt),
    gpus: parseNumber(settings.gpus),
    priority: parseNumber(settings.priority),
    time_limit_seconds: scaled(settings.minutes, 60),
    memory_bytes: scaled(settings.gibibytes, 2 ** 30),
    scheduler: {
      partition: settings.partition || undefined,
      account: settings.account || undefined,
      qos: settings.qos || undefined,
      nodes: parseNumber(settings.nodes),
    },
  };
}

export async function draftOf(id: string, signal: AbortSignal): Promise<Draft> {
  const [{ name, spec }, files] = await Promise.all([get<Job>(url("jobs", id), signal), fromJob(id, signal)]);
  const typed = (value: number | undefined, unit = 1) => (value === undefined ? "" : String(value / unit));
  const settings: Settings = {
    ...NO_SETTINGS,
    ...spec.scheduler,
    name,
    ranks: typed(spec.ranks),
    grid: spec.grid ?? "",
    device: spec.device,
    args: join(spec.args),
    flags: join(spec.flags),
    compile: join(spec.compile ?? []),
    opt: typed(spec.opt),
    fma: spec.fma,
    check: spec.check,
    gpus: typed(spec.gpus),
    minutes: typed(spec.time_limit_seconds, 60),
    gibibytes: typed(spec.memory_bytes, 2 ** 30),
    priority: typed(spec.priority || undefined),
    nodes: typed(spec.scheduler.nodes),
  };
  return { files, settings, isEdited: false };
}

/** Under one `key`, a submission that is sent again after a lost answer makes no second job. */
export async function submit(files: JobFile[], spec: Partial<Spec>, key?: string): Promise<Submitted> {
  const body = new FormData();
  body.append("spec", JSON.stringify(spec));
  for (const file of files) body.append(file.isInput ? "input" : "source", await content(file), file.name);
  return (await request(url("jobs"), { method: "POST", body, headers: key ? { "Idempotency-Key": key } : {} })).json();
}
