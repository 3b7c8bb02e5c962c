import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { TraceEvent } from "../api/types";
import { clamp, duration, number } from "../lib/format";
import { useWidth } from "../lib/hooks";
import { useStore } from "../lib/store";
import { colour, theme } from "../lib/theme";
import { onKeys, prepare, ticks, useGestures } from "../ui/canvas";
import { IconButton } from "../ui/Icon";
import { Card } from "../ui/parts";
import type { Lane } from "./profile";

const LABELS = 116;
const AXIS = 26;
const LANE = 26;
/** A canvas cannot be much taller. */
const MOST_LANES = 384;

/** In microseconds. */
interface Window {
  start: number;
  length: number;
}

/** A few launches from where all were timed, past the first, which wait for code and data. */
function closeUp(lanes: Lane[], whole: Window): Window {
  const { spans } = lanes.find(({ stream }) => stream === "halo") ?? lanes[0];
  const windows = spans
    .slice(6)
    .map((last, first) => ({ start: spans[first].ts, length: last.ts - spans[first].ts, last }));
  const busy = (window: (typeof windows)[number]) => window.last.dur / window.length;
  const typical = windows.sort((a, b) => busy(b) - busy(a)).at(windows.length / 4);
  return typical?.length ? { start: typical.start - 0.02 * typical.length, length: typical.length } : whole;
}

function draw(context: CanvasRenderingContext2D, lanes: Lane[], { start, length }: Window, width: number) {
  const x = (time: number) => LABELS + ((time - start) / length) * (width - LABELS);
  const [muted, line] = [colour("muted"), colour("line")];
  const [unit, name] = length > 3e6 ? [1e6, "s"] : [1e3, "ms"];
  for (const tick of ticks(start, start + length, (width - LABELS) / 80)) {
    context.fillStyle = line;
    context.fillRect(Math.round(x(tick)), 6, 1, AXIS + LANE * lanes.length);
    context.fillStyle = muted;
    const label = `${number(tick / unit, 9)} ${name}`;
    if (x(tick) + 4 + context.measureText(label).width <= width) context.fillText(label, x(tick) + 4, 16);
  }
  lanes.forEach(({ rank, stream, spans }, index) => {
    const y = AXIS + index * LANE;
    if (lanes[index - 1]?.rank !== rank) {
      context.fillStyle = line;
      context.fillRect(0, y - 1, width, 1);
      context.fillStyle = colour("text");
      context.fillText(`rank ${rank}`, 0, y + 17);
    }
    context.fillStyle = muted;
    context.fillText(stream, 62, y + 17);
    const fill = colour(`lane-${stream}`) || muted;
    let drawn = -1;
    for (const span of spans) {
      const [from, to] = [Math.max(LABELS, x(span.ts)), Math.min(width, x(span.ts + span.dur))];
      if (to < from || Math.floor(to) === drawn) continue;
      drawn = Math.floor(to);
      context.fillStyle = fill;
      context.fillRect(from, y + 2, Math.max(1, to - from - 1), LANE - 5);
      if (to - from < 30 || context.measureText(span.name).width > to - from - 10) continue;
      context.fillStyle = "#0b1620";
      context.fillText(span.name, from + 5, y + 17);
    }
  });
}

export function Timeline({ lanes: all }: { lanes: Lane[] }): JSX.Element {
  const lanes = useMemo(() => all.slice(0, MOST_LANES), [all]);
  const whole = useMemo(() => {
    const start = Math.min(...lanes.map(({ spans }) => spans[0].ts));
    const end = Math.max(...lanes.map(({ spans }) => spans[spans.length - 1]).map(({ ts, dur }) => ts + dur));
    return { start, length: Math.max(1, end - start) };
  }, [lanes]);
  const [window, setWindow] = useState(() => closeUp(lanes, whole));
  const [pointed, setPointed] = useState<TraceEvent>();
  const holder = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const width = useWidth(holder);
  const height = AXIS + LANE * lanes.length;
  const look = useStore(theme);
  useLayoutEffect(() => {
    const context = prepare(canvas.current, width, height);
    if (context) draw(context, lanes, window, width);
  }, [lanes, window, width, height, look]);

  const perPixel = window.length / (width - LABELS);
  const move = (start: number, length = window.length) =>
    setWindow({ start: clamp(start, whole.start, whole.start + whole.length - length), length });
  function zoom(factor: number, x = (width + LABELS) / 2) {
    const length = clamp(window.length / factor, 1, whole.length);
    move(window.start + (x - LABELS) * perPixel * (1 - length / window.length), length);
  }
  const gestures = useGestures({
    point(at) {
      const time = window.start + ((at?.x ?? 0) - LABELS) * perPixel;
      const lane: Lane | undefined = at && at.x >= LABELS ? lanes[Math.floor((at.y - AXIS) / LANE)] : undefined;
      setPointed(lane?.spans.find(({ ts, dur }) => ts - perPixel <= time && time <= ts + dur + perPixel));
    },
    pan: (dx) => move(window.start - dx * perPixel),
    zoom,
  });
  const keys = onKeys({
    ArrowLeft: () => move(window.start - window.length / 5),
    ArrowRight: () => move(window.start + window.length / 5),
    "+": () => zoom(2),
    "-": () => zoom(0.5),
    "0": () => setWindow(whole),
  });
  const tools = (
    <>
      <IconButton icon="minus" label="Zoom out" onClick={() => zoom(0.5)} />
      <IconButton icon="plus" label="Zoom in" onClick={() => zoom(2)} />
      <button class="quiet" onClick={() => setWindow(closeUp(lanes, whole))}>
        A few steps
      </button>
      <button class="quiet" onClick={() => setWindow(whole)}>
        Whole run
      </button>
    </>
  );
  const names = lanes.slice(0, 12).map(({ rank, stream }) => `rank ${rank} ${stream}`);
  const label = `Timeline with the lanes ${names.join(", ")}. Arrow keys pan, and plus and minus zoom.`;
  return (
    <Card title="Timeline" tools={tools}>
      <div class="timeline" ref={holder}>
        <canvas
          ref={canvas}
          role="img"
          aria-label={label}
          style={{ width: `${width}px`, height: `${height}px` }}
          onKeyDown={keys}
          {...gestures}
        />
      </div>
      <p class="hint">
        {pointed ? (
          <span class="figure">
            {pointed.name} on rank {pointed.pid}, {pointed.cat}: {duration(pointed.dur / 1e6)}
          </span>
        ) : (
          "Drag to pan, and Ctrl+wheel to zoom. After its first launches a kernel is timed only now and then, which leaves gaps."
        )}
        {all.length > lanes.length && ` Only the first ${MOST_LANES} lanes are drawn.`}
      </p>
    </Card>
  );
}
