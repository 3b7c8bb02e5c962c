import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { ApiError } from "../api/client";
import { clamp, number } from "../lib/format";
import { useLoad, useSettled, useWidth } from "../lib/hooks";
import { onKeys, prepare, useGestures } from "../ui/canvas";
import { IconButton } from "../ui/Icon";
import { Failure } from "../ui/parts";
import { owner, type Blocks } from "./blocks";
import { gradient, paint } from "./palettes";
import {
  confine,
  extremes,
  loadTile,
  planeKey,
  runsInView,
  sample,
  sides,
  WHOLE,
  type Plane,
  type View,
} from "./plane";

/** The cells a side of the first picture. What is in view is then fetched as finely as it is shown. */
const OVERVIEW = 512;

export interface Look {
  palette: string;
  low?: number;
  high?: number;
  /** Draws the borders between these. */
  blocks?: Blocks;
}

interface Props {
  name: string;
  plane: Plane;
  look: Look;
  view: View;
  mostHeight: number;
  /** While it is set, the colour scale only widens, so that a film's frames can be compared. */
  holdsScale?: boolean;
  onView(view: View): void;
}

/** `y` and `x` give the pixel of a row and of a column. */
function drawBorders(
  context: CanvasRenderingContext2D,
  { axes, cut }: Plane,
  blocks: Blocks,
  [y, x]: ((index: number) => number)[],
) {
  const [tops, lefts] = [y, x].map((place, side) => blocks[axes[side]].starts.map((start) => Math.round(place(start))));
  const { width, height } = context.canvas;
  for (const [colour, offset, thickness] of [
    ["#000a", -1, 3],
    ["#fff", 0, 1],
  ] as const) {
    context.fillStyle = colour;
    tops.slice(1).forEach((top) => context.fillRect(0, top + offset, width, thickness));
    lefts.slice(1).forEach((left) => context.fillRect(left + offset, 0, thickness, height));
  }
  tops.forEach((top, row) =>
    lefts.forEach((left, column) => {
      if (tops[row + 1] - top <= 24 || lefts[column + 1] - left <= 60) return;
      const corner = cut.with(axes[0], blocks[axes[0]].starts[row]).with(axes[1], blocks[axes[1]].starts[column]);
      const label = `rank ${owner(blocks, corner)}`;
      context.fillStyle = "#000a";
      context.fillRect(left + 4, top + 4, context.measureText(label).width + 8, 18);
      context.fillStyle = "#fff";
      context.fillText(label, left + 8, top + 17);
    }),
  );
}

export function HeatMap({ name, plane, look, view: asked, mostHeight, holdsScale, onView }: Props): JSX.Element {
  const holder = useRef<HTMLDivElement>(null);
  const canvas = useRef<HTMLCanvasElement>(null);
  const [probe, setProbe] = useState<{ row: number; column: number; isByKeys?: boolean } | null>(null);
  const view = confine(plane, asked);
  const [rows, columns] = sides(plane);
  // Cells are square, unless that would leave a sliver.
  const aspect = clamp(columns / rows, 1 / 4, 6);
  const width = Math.floor(Math.min(useWidth(holder), mostHeight * aspect));
  const height = Math.floor(width / aspect);

  const key = planeKey(plane);
  const overviewRuns = runsInView(plane, WHOLE, OVERVIEW);
  const overview = useLoad(key, (signal) => loadTile(plane, overviewRuns, signal), { keep: true });
  const fineRuns = runsInView(plane, view, clamp(1.5 * Math.max(width, height), OVERVIEW, 1024));
  const isFiner = overview.data?.of === key && fineRuns.some((run, axis) => run.step < overviewRuns[axis].step);
  const fineKey = useSettled(isFiner ? key + JSON.stringify(fineRuns) : "", 150);
  const fine = useLoad(fineKey, async (signal) => (isFiner ? loadTile(plane, fineRuns, signal) : null), { keep: true });
  const tiles = useMemo(() => {
    if (!overview.data) return [];
    return fine.data?.of === overview.data.of ? [overview.data, fine.data] : [overview.data];
  }, [overview.data, fine.data]);

  const own = useMemo(() => extremes(tiles), [tiles]);
  const held = useRef(own);
  held.current =
    holdsScale && tiles.length ? [Math.min(held.current[0], own[0]), Math.max(held.current[1], own[1])] : own;
  const [least, most] = held.current;
  const hasGaps = useMemo(() => tiles.some(({ values }) => !values.every(Number.isFinite)), [tiles]);
  const { palette, blocks } = look;
  const reach = Math.max(-least, most);
  const low = look.low ?? (palette === "diverging" ? -reach : least);
  const high = look.high ?? (palette === "diverging" ? reach : most);
  const pictures = useMemo(() => tiles.map((tile) => paint(tile, { palette, low, high })), [tiles, palette, low, high]);

  const [top, left] = [rows * (view.y - 0.5 / view.zoom), columns * (view.x - 0.5 / view.zoom)];
  const [tall, wide] = [(height * view.zoom) / rows, (width * view.zoom) / columns];
  const found = probe && tiles.map((tile) => sample(tile, probe.row, probe.column)).findLast(Boolean);

  useLayoutEffect(() => {
    const context = prepare(canvas.current, width, height);
    if (!context) return;
    const [y, x] = [(row: number) => (row - top) * tall, (column: number) => (column - left) * wide];
    tiles.forEach(({ rows, columns }, index) => {
      const box = [
        x(columns.start),
        y(rows.start),
        columns.count * columns.step * wide,
        rows.count * rows.step * tall,
      ] as const;
      context.imageSmoothingEnabled = columns.step * wide < 1;
      context.clearRect(...box);
      context.drawImage(pictures[index], ...box);
    });
    if (blocks) drawBorders(context, plane, blocks, [y, x]);
    if (!found || !probe.isByKeys) return;
    for (const [colour, grow] of [
      ["#000", 4],
      ["#fff", 3],
    ] as const) {
      context.strokeStyle = colour;
      context.strokeRect(x(found.column) - grow, y(found.row) - grow, wide + 2 * grow, tall + 2 * grow);
    }
  });

  const move = (to: View) => onView(confine(plane, to));
  function zoom(factor: number, atX = width / 2, atY = height / 2) {
    const next = confine(plane, { ...view, zoom: view.zoom * factor }).zoom;
    const shift = 1 / view.zoom - 1 / next;
    move({ y: view.y + (atY / height - 0.5) * shift, x: view.x + (atX / width - 0.5) * shift, zoom: next });
  }
  const gestures = useGestures({
    point: (at) => setProbe(at && { row: top + at.y / tall, column: left + at.x / wide }),
    pan: (dx, dy) => move({ ...view, y: view.y - dy / height / view.zoom, x: view.x - dx / width / view.zoom }),
    zoom,
  });
  /** The keyboard moves a mark, which the view follows. */
  const step = (down: number, across: number) => () => {
    const by = (extent: number, axis: number) => Math.max(fineRuns[axis].step, Math.floor(extent / view.zoom / 40));
    const row = clamp(probe ? probe.row + down * by(rows, 0) : rows * view.y, 0, rows - 1);
    const column = clamp(probe ? probe.column + across * by(columns, 1) : columns * view.x, 0, columns - 1);
    setProbe({ row, column, isByKeys: true });
    move({ ...view, y: row / rows, x: column / columns });
  };
  const keys = onKeys({
    ArrowUp: step(-1, 0),
    ArrowDown: step(1, 0),
    ArrowLeft: step(0, -1),
    ArrowRight: step(0, 1),
    "+": () => zoom(2),
    "-": () => zoom(0.5),
    "0": () => move(WHOLE),
  });

  const error = overview.error ?? fine.error;
  // A running job's snapshot may have been thinned away, and the next listing then leaves it out.
  const failure = error instanceof ApiError && error.status === 404 && plane.cells.mayVanish ? undefined : error;
  const indices = found && plane.cut.with(plane.axes[0], found.row).with(plane.axes[1], found.column);
  const rank = blocks && indices ? owner(blocks, indices) : undefined;
  return (
    <figure class="heat-map" ref={holder}>
      <Failure error={failure} />
      <canvas
        ref={canvas}
        role="img"
        aria-label={`Heat map of ${name}, from ${number(least)} to ${number(most)}. Arrow keys read values, and plus and minus zoom.`}
        aria-busy={overview.data?.of !== key}
        class={view.zoom > 1 ? "zoomed" : undefined}
        style={{ width: `${width}px`, height: `${height}px` }}
        onKeyDown={keys}
        {...gestures}
      />
      <div class="colour-bar" style={{ width: `${Math.max(width, 220)}px` }}>
        <div style={{ background: gradient(palette) }} />
        {[low, low / 2 + high / 2, high].map((value) => (
          <span>
            {number(value, clamp(2 + Math.ceil(Math.log10(Math.abs(value) / Math.abs(high - low))) || 3, 3, 15))}
          </span>
        ))}
      </div>
      <figcaption>
        <output class="figure">
          {found ? (
            `${name}[${indices?.join("][")}] = ${found.value}`
          ) : (
            <span class="muted">Point at a cell for its value</span>
          )}
          {rank !== undefined && <span class="muted"> on rank {rank}</span>}
        </output>
        <span class="row">
          <IconButton icon="minus" label="Zoom out" disabled={view.zoom === 1} onClick={() => zoom(0.5)} />
          <IconButton icon="plus" label="Zoom in" onClick={() => zoom(2)} />
          <IconButton icon="fit" label="Show all" disabled={view.zoom === 1} onClick={() => move(WHOLE)} />
        </span>
      </figcaption>
      {hasGaps && <p class="verdict">Magenta cells are not finite.</p>}
    </figure>
  );
}
