import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { bracketMatching, indentOnInput, indentUnit } from "@codemirror/language";
import { lintGutter, lintKeymap } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { EditorState } from "@codemirror/state";
import { EditorView, highlightActiveLine, highlightActiveLineGutter, keymap, lineNumbers } from "@codemirror/view";
import type { JSX } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { clamp } from "../lib/format";
import { useLatest } from "../lib/hooks";
import type { Mark } from "./findings";
import { language } from "./languages";
import { remarks, showMarks } from "./marks";

interface Props {
  name: string;
  text: string;
  /** With none, the marks that are there stay, and move with the text. */
  marks?: Mark[];
  /** Each new object moves the cursor to its line. */
  jump?: { line: number };
  /** With none, the text is read-only. */
  onText?(text: string): void;
  onPtx?(kernel: string): void;
}

export function Editor(props: Props): JSX.Element {
  const { name, text, marks, jump } = props;
  const holder = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  /** By file, so that each keeps its cursor and its undo history. */
  const states = useRef(new Map<string, EditorState>());
  const latest = useLatest(props);

  useLayoutEffect(() => {
    const { text, onText } = latest.current;
    const extensions = [
      [lintGutter(), lineNumbers(), highlightActiveLine(), highlightActiveLineGutter(), remarks],
      [history(), bracketMatching(), indentOnInput(), indentUnit.of("    "), language(name)],
      // The page takes Mod-Enter, to run the job.
      keymap.of([
        ...defaultKeymap.filter(({ key }) => key !== "Mod-Enter"),
        ...historyKeymap,
        ...searchKeymap,
        ...lintKeymap,
      ]),
      onText ? keymap.of([indentWithTab]) : EditorState.readOnly.of(true),
      EditorView.contentAttributes.of({ "aria-label": name, tabindex: "0" }),
      EditorView.updateListener.of(
        ({ docChanged, state }) => docChanged && latest.current.onText?.(state.doc.toString()),
      ),
    ];
    const kept = states.current;
    const old = kept.get(name);
    const state = old?.doc.toString() === text ? old : EditorState.create({ doc: text, extensions });
    const made = new EditorView({
      state,
      parent: holder.current ?? undefined,
      scrollTo: EditorView.scrollIntoView(state.selection.main, { y: "center" }),
    });
    view.current = made;
    return () => {
      kept.set(name, made.state);
      made.destroy();
    };
  }, [name, latest]);

  useLayoutEffect(() => {
    const doc = view.current?.state.doc;
    if (!view.current || !doc || doc.toString() === text) return;
    view.current.dispatch({
      changes: { from: 0, to: doc.length, insert: text },
      selection: { anchor: 0 },
      scrollIntoView: true,
    });
    showMarks(view.current, [], () => undefined);
  }, [text]);

  useLayoutEffect(() => {
    if (view.current && marks) showMarks(view.current, marks, (kernel) => latest.current.onPtx?.(kernel));
  }, [name, marks, latest]);

  useLayoutEffect(() => {
    if (!view.current || !jump) return;
    const { doc } = view.current.state;
    const anchor = doc.line(clamp(jump.line, 1, doc.lines)).from;
    view.current.dispatch({ selection: { anchor }, effects: EditorView.scrollIntoView(anchor, { y: "center" }) });
    view.current.focus();
  }, [jump]);

  return <div class="editor" ref={holder} />;
}
