// The dashboard's arithmetic, with no browser.

import { expect, test } from "@playwright/test";
import { guessGoal, Series, stepsLeft, stepsPerSecond } from "../src/job/history";
import { slabs } from "../src/fields/plane";

function history(steps: number, value: (step: number) => number) {
  const point = (step: number) => ({ name: "r", at: "a.c:1", step, seconds: step / 50, value: value(step) });
  const series = new Series(point(0));
  for (let step = 1; step < steps; step++) series.add(point(step));
  return series.points();
}

test("the steps left follow the residual's law, or the step limit if that comes first", () => {
  const exponential = history(101, (step) => 10 ** (-step / 100));
  expect(stepsLeft(exponential, { tolerance: 1e-3 })).toBeCloseTo(200);
  expect(stepsLeft(exponential, { tolerance: 1e-3, steps: 151 })).toBe(50);
  expect(
    stepsLeft(
      history(100, (step) => 1 / (step + 1)),
      { tolerance: 1e-3 },
    ),
  ).toBeCloseTo(900);
  expect(
    stepsLeft(
      history(100, (step) => step + 1),
      { tolerance: 1e-3 },
    ),
  ).toBeUndefined();
  expect(stepsLeft(exponential, { steps: 7 })).toBeUndefined();
});

test("a long history is thinned, and keeps its ends", () => {
  const points = history(100_001, () => 1);
  expect(points.length).toBeLessThanOrEqual(8000);
  expect([points[0].step, points.at(-1)?.step]).toEqual([0, 100_000]);
  expect(stepsPerSecond(points, 2)).toBeCloseTo(50);
});

test("a goal is read from the flags before the sources", () => {
  expect(guessGoal(["-DSTEPS=7"], ["#define STEPS 100\nreal :: tol = 1.d-5"])).toEqual({ tolerance: 1e-5, steps: 7 });
});

test("slabs cut the outermost axis that is no list of components", () => {
  expect(slabs([157, 203], 2)).toEqual({ axis: 0, starts: [0, 79] });
  expect(slabs([9, 90, 120], 3)).toEqual({ axis: 1, starts: [0, 30, 60] });
});
