// What the heat map and the timeline share.

import type { CanvasHTMLAttributes } from "preact";
import { useRef } from "preact/hooks";
import { CANVAS_FONT } from "../lib/theme";

/** A cleared context that counts in CSS pixels, and is sharp on any screen. */
export function prepare(
  canvas: HTMLCanvasElement | null,
  width: number,
  height: number,
): CanvasRenderingContext2D | null {
  const context = canvas?.getContext("2d");
  if (!canvas || !context || width <= 0) return null;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = CANVAS_FONT;
  return context;
}

/** Round values from `low` to `high`, `most` of them at most. */
export function ticks(low: number, high: number, most: number): number[] {
  const rough = (high - low) / Math.max(1, most - 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => size >= rough);
  if (!step || !Number.isFinite(step)) return [low];
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** All places are in pixels from the canvas's corner. */
export interface Gestures {
  point(at: { x: number; y: number } | null): void;
  pan(dx: number, dy: number): void;
  zoom(factor: number, x: number, y: number): void;
}

export function useGestures({ point, pan, zoom }: Gestures): CanvasHTMLAttributes<HTMLCanvasElement> {
  const held = useRef<PointerEvent | null>(null);
  return {
    tabIndex: 0,
    onPointerDown(event) {
      event.currentTarget.setPointerCapture(event.pointerId);
      held.current = event;
      point({ x: event.offsetX, y: event.offsetY });
    },
    onPointerMove(event) {
      if (!held.current) return point({ x: event.offsetX, y: event.offsetY });
      pan(event.clientX - held.current.clientX, event.clientY - held.current.clientY);
      held.current = event;
    },
    onPointerUp: () => (held.current = null),
    onPointerCancel: () => (held.current = null),
    onPointerLeave: (event) => event.pointerType === "mouse" && point(null),
    onDblClick: (event) => zoom(2, event.offsetX, event.offsetY),
    onWheel(event) {
      // Otherwise the wheel is scrolling the page past it. A pinch counts as Ctrl.
      if (!event.ctrlKey && document.activeElement !== event.currentTarget) return;
      event.preventDefault();
      zoom(2 ** (-Math.max(-120, Math.min(120, event.deltaY)) / 240), event.offsetX, event.offsetY);
    },
  };
}

export function onKeys(actions: Partial<Record<string, () => void>>): (event: KeyboardEvent) => void {
  return (event) => {
    const action = actions[event.key === "=" ? "+" : event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
}
