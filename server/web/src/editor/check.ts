// Compiles a draft as it is edited. Each check is a `compile_only` job, deleted once it is read.

import { useMemo } from "preact/hooks";
import { ApiError, optional, send, url } from "../api/client";
import { follow } from "../api/events";
import type { Job } from "../api/types";
import { useLoad, useSettled } from "../lib/hooks";
import { recall, remember } from "../lib/store";
import { compileSpec, submit, type Draft } from "./draft";
import { loadFindings, toneOf, type Findings } from "./findings";

const NAME = "(the editor's check)";
const PAUSE = 600;

export function isCheck(job: Job): boolean {
  return job.spec.compile_only && job.name === NAME;
}

/** Stops and deletes a check. It is noted down meanwhile, in case the page is closed. */
async function discard(id: string): Promise<void> {
  if (await optional(send("POST", url("jobs", id, "cancel")))) {
    await follow(id, {});
    await send("DELETE", url("jobs", id));
  }
  remember(
    "checks",
    recall<string[]>("checks")?.filter((other) => other !== id),
  );
}

let leftOver = recall<string[]>("checks") ?? [];

async function check({ files, settings }: Draft, signal: AbortSignal): Promise<Findings> {
  leftOver.forEach((id) => discard(id).catch(console.warn));
  leftOver = [];
  const sources = files.filter((file) => !file.isInput);
  const { id } = await submit(sources, { ...compileSpec(settings), name: NAME, compile_only: true, priority: 100 });
  remember("checks", [...(recall<string[]>("checks") ?? []), id]);
  try {
    const gaveUp = new AbortController();
    signal.addEventListener("abort", () => gaveUp.abort());
    signal.throwIfAborted();
    const onJob = ({ state, reason }: Job) => {
      // As a transient error, it has the check tried again.
      if (state === "queued" && reason?.startsWith("waiting for an agent")) gaveUp.abort(new ApiError(503, reason));
    };
    const job = await follow(id, { job: onJob }, gaveUp.signal).catch((error) =>
      Promise.reject(gaveUp.signal.reason ?? error),
    );
    const findings = await loadFindings(id, signal);
    const isExplained = findings.diagnostics.some((diagnostic) => toneOf(diagnostic) === "error");
    if (job.state !== "succeeded" && !isExplained) throw new Error(job.reason ?? job.state);
    return findings;
  } finally {
    discard(id).catch(console.warn);
  }
}

let revisions = 0;

export interface Check {
  /** Those of the last check that ended, which may be of an older text. */
  findings?: Findings;
  error?: Error;
  isCurrent: boolean;
}

export function useCheck(draft: Draft): Check {
  const { files, settings } = draft;
  const { flags, fma, compile } = settings;
  const revision = useMemo(() => ({ number: ++revisions, files, flags, fma, compile }), [files, flags, fma, compile]);
  const settled = useSettled(revision, PAUSE);
  const load = async (signal: AbortSignal) => ({ revision, findings: await check(draft, signal) });
  const { data, error } = useLoad(String(settled.number), load, { keep: true });
  return {
    findings: data?.findings,
    error,
    isCurrent: data?.revision === revision || (!!error && settled === revision),
  };
}
