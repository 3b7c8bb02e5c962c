import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";
import { number } from "../lib/format";
import { useLatest, useWidth } from "../lib/hooks";
import { useStore } from "../lib/store";
import { CANVAS_FONT, colour, seriesColour, theme } from "../lib/theme";

export interface Line {
  label: string;
  y: (number | null)[];
  /** A line to compare with, dashed. */
  isGuide?: boolean;
}

interface Props {
  /** Says in words what the plot shows. */
  summary: string;
  xLabel: string;
  x: number[];
  lines: Line[];
  scale?: "linear" | "log" | "from zero";
  /** Each x is a measurement of its own, and gets a dot and a tick. */
  isDiscrete?: boolean;
  height?: number;
}

/** uPlot finds no ticks for values near the ends of a double's range, so it gets them in a milder form. */
interface Warp {
  name: string;
  to(value: number): number;
  from(shown: number): number;
}

function warpOf({ lines, scale }: Props): Warp {
  const sizes = lines.flatMap(({ y }) => y.flatMap((value) => (value ? Math.log10(Math.abs(value)) : [])));
  const [least, most] = [Math.min, Math.max].map((pick) => sizes.reduce((a, b) => pick(a, b), sizes[0] ?? 0));
  if (scale === "log" && Math.max(most, -least) > 20)
    return { name: "exponent", to: Math.log10, from: (it) => 10 ** it };
  const unit = scale === "log" ? 1 : 10 ** (15 * Math.trunc(Math.max(most, -300) / 15));
  return { name: String(unit), to: (value) => value / unit, from: (shown) => shown * unit };
}

function dataOf({ x, lines }: Pick<Props, "x" | "lines">, warp: Warp): uPlot.AlignedData {
  return [x, ...lines.map(({ y }) => y.map((value) => (value === null ? null : warp.to(value))))];
}

function options({ xLabel, x, lines, scale, isDiscrete }: Props, warp: Warp): Omit<uPlot.Options, "width" | "height"> {
  const axis = (from = (tick: number) => tick): uPlot.Axis => ({
    stroke: colour("muted"),
    font: CANVAS_FONT,
    labelFont: CANVAS_FONT,
    grid: { stroke: colour("line"), width: 1 },
    ticks: { show: false },
    values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : number(from(tick), 5))),
  });
  const value = (_: uPlot, shown: number | null) => (shown === null ? "–" : number(shown, 7));
  // A log scale would otherwise have nine lines in each decade.
  const labelled: uPlot.Axis.Filter = (plot, splits, ...rest) => plot.axes[1].filter?.(plot, splits, ...rest) ?? splits;
  const scales: Record<string, uPlot.Scale> = {
    log: warp.name === "exponent" ? {} : { distr: 3 },
    "from zero": { range: (_, __, most) => [0, 1.08 * most] },
  };
  return {
    padding: [12, 20, 0, 0],
    scales: { x: { time: false }, y: scales[scale ?? ""] ?? {} },
    axes: [
      { ...axis(), size: 28, space: 70, label: xLabel, labelSize: 18, ...(isDiscrete && { splits: () => x }) },
      { ...axis(warp.from), size: 64, grid: { ...axis().grid, filter: labelled } },
    ],
    cursor: { y: false },
    series: [
      { label: xLabel, value },
      ...lines.map(({ label, isGuide }, index) => ({
        label,
        value: (plot: uPlot, shown: number | null) => value(plot, shown === null ? null : warp.from(shown)),
        stroke: isGuide ? colour("muted") : seriesColour(index),
        width: isGuide ? 1 : 2,
        dash: isGuide ? [5, 5] : undefined,
        pxAlign: 0,
        spanGaps: isDiscrete,
        points: isGuide ? { show: false } : { size: 7, fill: seriesColour(index), ...(isDiscrete && { show: true }) },
      })),
    ],
  };
}

/** Dragging zooms, and a double click zooms out. */
export function Plot(props: Props): JSX.Element {
  const { summary, x, lines, scale, isDiscrete, height = 260 } = props;
  const holder = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);
  const width = useWidth(holder);
  const latest = useLatest(props);
  const warp = useLatest(warpOf(props));
  const look = JSON.stringify([
    useStore(theme),
    scale,
    warp.current.name,
    isDiscrete && x,
    lines.map((line) => line.label),
  ]);
  useLayoutEffect(() => {
    if (!holder.current || !width) return;
    const data = dataOf(latest.current, warp.current);
    const made = new uPlot({ ...options(latest.current, warp.current), width, height }, data, holder.current);
    plot.current = made;
    return () => made.destroy();
  }, [look, width, height, latest, warp]);
  useLayoutEffect(() => {
    const shown = plot.current;
    if (!shown) return;
    const { min = 0, max = 0 } = shown.scales.x;
    const before = shown.data[0];
    const isZoomed = before.length > 1 && max > min && (min > before[0] || max < before[before.length - 1]);
    shown.setData(dataOf({ x, lines }, warp.current), !isZoomed);
    if (isZoomed) shown.redraw();
  }, [x, lines, warp]);
  return <div class="plot" ref={holder} role="img" aria-label={summary} style={{ minHeight: `${height}px` }} />;
}
