import { recall, remember, Store } from "./store";

type Theme = "light" | "dark";

const system = matchMedia("(prefers-color-scheme: dark)");
const chosen = (): Theme => recall<Theme>("theme") ?? (system.matches ? "dark" : "light");

export const theme = new Store(chosen());

function apply(value: Theme): void {
  document.documentElement.dataset.theme = value;
  theme.set(value);
}

apply(chosen());
system.addEventListener("change", () => apply(chosen()));

export function toggleTheme(): void {
  const other = theme.value === "dark" ? "light" : "dark";
  remember("theme", other);
  apply(other);
}

/** A colour of the style sheet, for what is drawn on a canvas. */
export function colour(name: string): string {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

export function seriesColour(index: number): string {
  return colour(`series-${index % 6}`);
}

export const CANVAS_FONT = "12px Inter, system-ui, sans-serif";
