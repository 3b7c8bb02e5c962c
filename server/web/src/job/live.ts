// A job as its events tell it.

import { useEffect, useState } from "preact/hooks";
import { follow } from "../api/events";
import type { Job, Output, Reduction } from "../api/types";
import { Series } from "./history";

const MOST_CHARACTERS = 200_000;
const MOST_SERIES = 100;

export interface Tail {
  text: string;
  /** The start of the stream is left out. */
  isCut: boolean;
}

export interface Live {
  job?: Job;
  error?: Error;
  stdout: Tail;
  stderr: Tail;
  series: Map<string, Series>;
}

function noOutput(): Live {
  return { stdout: { text: "", isCut: false }, stderr: { text: "", isCut: false }, series: new Map() };
}

function extend(tail: Tail, more: string): Tail {
  const text = tail.text + more;
  return { text: text.slice(-MOST_CHARACTERS), isCut: tail.isCut || text.length > MOST_CHARACTERS };
}

/** The job can write anything to its history. */
function parseReduction(line: string): Reduction | undefined {
  try {
    const { name, at, step, seconds, value }: Reduction = JSON.parse(line);
    if (!Number.isFinite(step) || !Number.isFinite(seconds)) return undefined;
    return { name: String(name), at: String(at), step, seconds, value: Number.isFinite(value) ? value : null };
  } catch {
    return undefined;
  }
}

function addHistory(all: Map<string, Series>, lines: string): void {
  for (const point of lines
    .trimEnd()
    .split("\n")
    .flatMap((line) => parseReduction(line) ?? [])) {
    const key = `${point.name} at ${point.at}`;
    const series = all.get(key);
    if (series) series.add(point);
    else if (all.size < MOST_SERIES) all.set(key, new Series(point));
  }
}

export function useLive(id: string): Live {
  const [shown, setShown] = useState(noOutput);
  useEffect(() => {
    const stop = new AbortController();
    let live = noOutput();
    let attempt = 0;
    let timer: number | undefined;
    function change(ofAttempt: number, changes: () => Partial<Live>) {
      // Each attempt starts the output anew.
      if (ofAttempt > attempt) [attempt, live] = [ofAttempt, { ...live, ...noOutput() }];
      live = { ...live, ...changes() };
      timer ??= window.setTimeout(() => {
        timer = undefined;
        setShown(live);
      }, 80);
    }
    function output(stream: string, { attempt, text }: Output) {
      change(attempt, () => {
        if (stream === "stdout" || stream === "stderr") return { [stream]: extend(live[stream], text) };
        addHistory(live.series, text);
        return {};
      });
    }
    follow(id, { job: (job) => change(job.attempt, () => ({ job })), output }, stop.signal).catch(
      (error: Error) => stop.signal.aborted || change(0, () => ({ error })),
    );
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [id]);
  return shown;
}
