// A plane of a field, and the tiles in which it is fetched.

import { clamp } from "../lib/format";
import type { Cells, Run } from "./cells";

export interface Plane {
  cells: Cells;
  /** The axes that run down and across. */
  axes: [number, number];
  /** Where each of the other axes is cut. */
  cut: number[];
}

/** The part that is in view: its centre as a share of each side, and its magnification. */
export interface View {
  y: number;
  x: number;
  zoom: number;
}

export const WHOLE: View = { y: 0.5, x: 0.5, zoom: 1 };

export interface Tile {
  /** The `planeKey` of its plane. */
  of: string;
  rows: Run;
  columns: Run;
  values: Float64Array;
}

export function planeKey({ cells, axes, cut }: Plane): string {
  return `${cells.key} ${axes} ${cut}`;
}

export function sides({ cells, axes }: Plane): [rows: number, columns: number] {
  return [cells.shape[axes[0]], cells.shape[axes[1]]];
}

/** Keeps the view inside the plane, and at least four cells wide. */
export function confine(plane: Plane, view: View): View {
  const zoom = clamp(view.zoom, 1, Math.max(1, Math.max(...sides(plane)) / 4));
  const inside = (centre: number) => clamp(centre, 0.5 / zoom, 1 - 0.5 / zoom);
  return { y: inside(view.y), x: inside(view.x), zoom };
}

/** The cells in view, thinned by a power of two to `most` a side. */
export function runsInView(plane: Plane, view: View, most: number): [Run, Run] {
  const run = (extent: number, centre: number): Run => {
    const [low, high] = [extent * (centre - 0.5 / view.zoom), extent * (centre + 0.5 / view.zoom)];
    const step = Math.max(plane.cells.grain, 2 ** Math.ceil(Math.log2((high - low) / most)));
    const start = Math.max(0, Math.floor(low / step) * step);
    return { start, step, count: Math.ceil((Math.min(high, extent) - start) / step) };
  };
  const [rows, columns] = sides(plane);
  return [run(rows, view.y), run(columns, view.x)];
}

export async function loadTile(plane: Plane, [rows, columns]: [Run, Run], signal: AbortSignal): Promise<Tile> {
  const runs = plane.cut
    .map((start) => ({ start, count: 1, step: 1 }))
    .with(plane.axes[0], rows)
    .with(plane.axes[1], columns);
  return { of: planeKey(plane), rows, columns, values: await plane.cells.read(runs, signal) };
}

export interface Sample {
  row: number;
  column: number;
  value: number;
}

/** The cell whose colour the tile shows at this place. */
export function sample({ rows, columns, values }: Tile, row: number, column: number): Sample | undefined {
  const [y, x] = [Math.floor((row - rows.start) / rows.step), Math.floor((column - columns.start) / columns.step)];
  if (y < 0 || x < 0 || y >= rows.count || x >= columns.count) return undefined;
  return {
    row: rows.start + y * rows.step,
    column: columns.start + x * columns.step,
    value: values[y * columns.count + x],
  };
}

/** The least and the greatest finite value. */
export function extremes(tiles: Tile[]): [number, number] {
  let [low, high] = [Infinity, -Infinity];
  for (const { values } of tiles) {
    for (const value of values) {
      if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return low <= high ? [low, high] : [0, 0];
}
