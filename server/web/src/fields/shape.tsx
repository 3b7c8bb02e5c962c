// Lets a user fold a flattened array into the grid that it stands for, such as `f[9 * ny][nx]`.

import type { JSX } from "preact";
import { count } from "../lib/format";
import { Input } from "../ui/inputs";
import { product } from "./cells";
import { useShared } from "./viewpoint";

/** Reads `157x203`. The first extent may be left out. */
function fold(text: string, cells: number): number[] | undefined {
  const given = text
    .split(/[x×*,\s]+/i)
    .filter(Boolean)
    .map(Number);
  const shape = product(given) === cells ? given : [cells / product(given), ...given];
  return shape.length <= 8 && shape.every((extent) => Number.isInteger(extent) && extent > 0) ? shape : undefined;
}

export function useShape(own: number[]): { shape: number[]; controls: JSX.Element | null } {
  const [text, setText] = useShared("shape");
  if (own.length > 2) return { shape: own, controls: null };
  const shape = text.trim() ? fold(text, product(own)) : own;
  const controls = (
    <div class="toolbar below">
      <Input
        inline
        label="Show as a grid"
        size={14}
        placeholder={own.length === 1 ? "rows × columns" : own.join(" × ")}
        aria-invalid={!shape}
        value={text}
        onValue={setText}
      />
      {!shape && <span class="muted">That does not divide its {count(product(own))} cells.</span>}
    </div>
  );
  return { shape: shape ?? own, controls };
}
