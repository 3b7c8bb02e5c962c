// Puts findings on their lines: notes at the line's end, and faults below it and in the gutter.

import { setDiagnostics, type Diagnostic } from "@codemirror/lint";
import { StateEffect, StateField, type Line } from "@codemirror/state";
import { Decoration, EditorView, WidgetType, type DecorationSet } from "@codemirror/view";
import type { Mark } from "./findings";

class Remark extends WidgetType {
  constructor(
    private marks: Mark[],
    private onPtx: (kernel: string) => void,
  ) {
    super();
  }

  toDOM(): HTMLElement {
    const [first] = this.marks;
    const remark = document.createElement(first.tone === "note" ? "span" : "div");
    remark.className = `remark ${first.tone}`;
    remark.title = this.marks.map((mark) => mark.text).join("\n");
    const kernel = this.marks.find((mark) => mark.kernel)?.kernel;
    if (kernel) {
      // The keyboard has the same button in the list of regions.
      const button = Object.assign(document.createElement("button"), {
        type: "button",
        textContent: "PTX",
        tabIndex: -1,
      });
      button.onclick = () => this.onPtx(kernel);
      remark.append(button);
    }
    remark.append(first.text.replaceAll("`", ""), this.marks.length > 1 ? ` (+${this.marks.length - 1})` : "");
    return remark;
  }
}

const setRemarks = StateEffect.define<DecorationSet>();

export const remarks = StateField.define<DecorationSet>({
  create: () => Decoration.none,
  update: (shown, { effects, changes }) => effects.find((effect) => effect.is(setRemarks))?.value ?? shown.map(changes),
  provide: (field) => EditorView.decorations.from(field),
});

/** The compiler counts bytes, and the editor UTF-16 units. */
function extent(line: Line, { column = 0, length = 0 }: Mark): { from: number; to: number } {
  const bytes = new TextEncoder().encode(line.text);
  const at = (byte: number) => Math.min(line.to, line.from + new TextDecoder().decode(bytes.subarray(0, byte)).length);
  if (column === 0) return { from: line.to - line.text.trimStart().length, to: line.to };
  return { from: at(column - 1), to: at(column - 1 + Math.max(1, length)) };
}

export function showMarks(view: EditorView, all: Mark[], onPtx: (kernel: string) => void): void {
  const { doc } = view.state;
  const marks = all.filter((mark) => mark.line >= 1 && mark.line <= doc.lines);
  const notes = new Map<number, Mark[]>();
  for (const mark of marks.filter(({ tone }) => tone === "note"))
    notes.set(mark.line, [...(notes.get(mark.line) ?? []), mark]);
  const faults = marks.filter(({ tone }) => tone !== "note");
  const widget = (own: Mark[], block: boolean) =>
    Decoration.widget({ widget: new Remark(own, onPtx), side: 1, block }).range(doc.line(own[0].line).to);
  const widgets = [
    ...[...notes.values()].map((own) => widget(own, false)),
    ...faults.map((mark) => widget([mark], true)),
  ];
  const problems = faults.map((mark): Diagnostic => ({
    ...extent(doc.line(mark.line), mark),
    severity: mark.tone === "error" ? "error" : "warning",
    message: [mark.text, mark.more].filter(Boolean).join("\n"),
  }));
  view.dispatch(setDiagnostics(view.state, problems), { effects: setRemarks.of(Decoration.set(widgets, true)) });
}
