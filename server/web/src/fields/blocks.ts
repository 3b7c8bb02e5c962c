// Which rank held which part of a field.

import type { Kernel } from "../api/types";

/** For each axis of a field, where the blocks along it start. */
export type Blocks = number[][];

/** The planner cuts the innermost axis at multiples of this. */
const GRAIN = 4;

/** The grid of ranks of the kernel whose size is nearest the field's. */
export function gridOf(kernels: Kernel[], cells: number): number[] | undefined {
  const distance = (kernel: Kernel) => Math.abs(Math.log(kernel.cells / kernel.launches / kernel.steps / cells));
  return kernels.filter((kernel) => kernel.cells > 0).sort((a, b) => distance(a) - distance(b))[0]?.grid;
}

/** Even blocks, by the planner's rule. A short axis outside or inside much longer ones counts components. */
export function blocks(shape: number[], [z, y, x]: number[]): Blocks {
  let [first, end] = [0, shape.length];
  while (shape[first] <= 32 && shape[first + 1] >= (end - first > 2 ? 4 : 16) * shape[first]) first++;
  if (end - first > 2 && shape[end - 1] <= 32 && shape[end - 2] >= 4 * shape[end - 1]) end--;
  const counts = [[z * y * x], [z, y * x]][end - first - 1] ?? [z, y, x];
  return shape.map((extent, axis) => {
    const ranks = counts[axis - first] ?? 1;
    const starts = Array.from({ length: ranks }, (_, nth) => Math.ceil((extent * nth) / ranks));
    return axis === end - 1 ? starts.map((start) => Math.round(start / GRAIN) * GRAIN) : starts;
  });
}

/** Ranks are numbered along the last axis first. */
export function owner(blocks: Blocks, cell: number[]): number {
  return blocks.reduce(
    (rank, starts, axis) => rank * starts.length + starts.findLastIndex((at) => at <= cell[axis]),
    0,
  );
}
