import type { RefObject } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { ApiError } from "../api/client";

export interface Loaded<T> {
  data?: T;
  error?: Error;
  reload(): void;
}

/** The latest value, for a callback that outlives the render. */
export function useLatest<T>(value: T): { readonly current: T } {
  const latest = useRef(value);
  latest.current = value;
  return latest;
}

interface LoadOptions {
  /** Load again this many milliseconds after each answer, while the page is seen. */
  every?: number;
  /** Go on showing the last key's data until the new one's has come. */
  keep?: boolean;
}

/** Loads anew whenever `key` changes, and tries again by itself while the server is away. */
export function useLoad<T>(
  key: string,
  load: (signal: AbortSignal) => Promise<T>,
  { every, keep }: LoadOptions = {},
): Loaded<T> {
  const [state, setState] = useState<{ key?: string; data?: T; error?: Error }>({});
  const [round, setRound] = useState(0);
  const latest = useLatest(load);
  useEffect(() => {
    const stop = new AbortController();
    let timer: number | undefined;
    const later = (delay: number) => {
      timer = window.setTimeout(() => (document.hidden ? later(delay) : void run()), delay);
    };
    async function run() {
      try {
        const data = await latest.current(stop.signal);
        if (stop.signal.aborted) return;
        setState({ key, data });
        if (every) later(every);
      } catch (error) {
        if (stop.signal.aborted) return;
        // A `TypeError` is a download that broke off.
        const isTransient = error instanceof ApiError ? error.isTransient : error instanceof TypeError;
        setState((old) => (isTransient && old.key === key && old.data ? old : { key, error: error as Error }));
        if (isTransient) later(2000);
      }
    }
    void run();
    return () => {
      stop.abort();
      clearTimeout(timer);
    };
  }, [key, every, round, latest]);
  const reload = () => setRound((count) => count + 1);
  return state.key === key ? { ...state, reload } : { data: keep ? state.data : undefined, reload };
}

/** `value`, once it has stayed the same for `delay` milliseconds. */
export function useSettled<T>(value: T, delay: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), delay);
    return () => clearTimeout(timer);
  }, [value, delay]);
  return settled;
}

export function useNow(isTicking: boolean): number {
  const [, tick] = useState(0);
  useEffect(() => {
    const timer = isTicking ? setInterval(() => tick(Date.now()), 1000) : undefined;
    return () => clearInterval(timer);
  }, [isTicking]);
  return Date.now();
}

export function useWidth(element: RefObject<HTMLElement | null>): number {
  const [width, setWidth] = useState(0);
  useLayoutEffect(() => {
    if (!element.current) return;
    setWidth(element.current.clientWidth);
    const observer = new ResizeObserver(([entry]) => setWidth(Math.floor(entry.contentRect.width)));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, [element]);
  return width;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Halocline`;
  }, [title]);
}

export interface Action {
  isBusy: boolean;
  error?: Error;
  run(work: () => Promise<unknown>): void;
}

/** The state of something that the user sets off. */
export function useAction(): Action {
  const [state, setState] = useState<{ isBusy: boolean; error?: Error }>({ isBusy: false });
  function run(work: () => Promise<unknown>) {
    if (state.isBusy) return;
    setState({ isBusy: true });
    work().then(
      () => setState({ isBusy: false }),
      (error: Error) => setState({ isBusy: false, error }),
    );
  }
  return { ...state, run };
}
