// Figures that follow from a run's profile.

import { get, optional, url } from "../api/client";
import { isFinal, type Job, type Kernel, type Profile, type TraceEvent } from "../api/types";
import { sum } from "../lib/format";
import { useLoad, type Loaded } from "../lib/hooks";

export function loadProfile(job: Job, signal: AbortSignal): Promise<Profile | null> {
  return isFinal(job) ? optional(get<Profile>(url("jobs", job.id, "profile"), signal)) : Promise.resolve(null);
}

export function useProfile(job: Job): Loaded<Profile | null> {
  return useLoad(`${job.id} ${isFinal(job)}`, (signal) => loadProfile(job, signal));
}

export function isObstacle(note: string): boolean {
  return !note.startsWith("fused:");
}

export function total(kernels: Kernel[], key: "seconds" | "cells" | "bytes"): number {
  return sum(kernels.map((kernel) => kernel[key]));
}

export function gigacells(kernels: Kernel[]): number {
  return total(kernels, "cells") / (total(kernels, "seconds") || Infinity) / 1e9;
}

/** The kernels' traffic against that of a plain copy. Caches and fusion can take it past 1. */
export function roofline(profile: Profile, kernels: Kernel[]): number | undefined {
  const most = (profile.copy_bytes_per_second ?? 0) * total(kernels, "seconds");
  return most ? total(kernels, "bytes") / most : undefined;
}

export interface Lane {
  rank: number;
  stream: string;
  /** By their start. */
  spans: TraceEvent[];
}

export function lanesOf({ traceEvents }: Profile): Lane[] {
  const spans = traceEvents
    .filter(({ ph }) => ph === "X")
    .sort((a, b) => a.pid - b.pid || a.tid - b.tid || a.ts - b.ts);
  const lanes: Lane[] = [];
  for (const span of spans) {
    const lane = lanes.at(-1);
    if (lane?.rank === span.pid && lane.stream === span.cat) lane.spans.push(span);
    else lanes.push({ rank: span.pid, stream: span.cat, spans: [span] });
  }
  return lanes;
}

/** The share of the halo exchanges' time in which the same rank computed its interior. */
export function overlap(lanes: Lane[]): number | undefined {
  let [all, hidden] = [0, 0];
  for (const halo of lanes.filter(({ stream }) => stream === "halo")) {
    const interior = lanes.find(({ rank, stream }) => rank === halo.rank && stream === "interior")?.spans ?? [];
    let first = 0;
    for (const { ts, dur } of halo.spans) {
      while (first < interior.length && interior[first].ts + interior[first].dur <= ts) first++;
      for (let at = first; at < interior.length && interior[at].ts < ts + dur; at++) {
        hidden += Math.max(0, Math.min(ts + dur, interior[at].ts + interior[at].dur) - Math.max(ts, interior[at].ts));
      }
      all += dur;
    }
  }
  return all ? Math.min(1, hidden / all) : undefined;
}
