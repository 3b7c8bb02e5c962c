import { createParser } from "eventsource-parser";
import { ApiError, request, sleep, url } from "./client";
import { isFinal, type Job, type Output } from "./types";

export interface Listener {
  job?(job: Job): void;
  output?(stream: string, output: Output): void;
}

/**
 * Follows a job to its end, resuming after any break. `EventSource` would give up for good at the
 * first 503, which is what a proxy answers while the server restarts.
 */
export async function follow(id: string, listener: Listener, signal?: AbortSignal): Promise<Job> {
  let after = "0";
  let finished: Job | undefined;
  for (;;) {
    const parser = createParser({
      onEvent({ event = "", id, data }) {
        after = id ?? after;
        if (event !== "job") return listener.output?.(event, JSON.parse(data));
        const job: Job = JSON.parse(data);
        if (isFinal(job)) finished = job;
        listener.job?.(job);
      },
    });
    try {
      const response = await request(url("jobs", id, "events"), { signal, headers: { "Last-Event-ID": after } });
      const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
      for (let piece; (piece = await reader?.read()) && !piece.done;) parser.feed(piece.value);
    } catch (error) {
      if (signal?.aborted || (error instanceof ApiError && !error.isTransient)) throw error;
    }
    if (finished) return finished;
    await sleep(1000);
  }
}
