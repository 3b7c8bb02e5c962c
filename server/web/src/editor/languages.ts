import { cpp } from "@codemirror/lang-cpp";
import { HighlightStyle, StreamLanguage, syntaxHighlighting } from "@codemirror/language";
import { fortran } from "@codemirror/legacy-modes/mode/fortran";
import { simpleMode } from "@codemirror/legacy-modes/mode/simple-mode";
import type { Extension } from "@codemirror/state";
import { tags } from "@lezer/highlight";

const ptx = simpleMode({
  start: [
    { regex: /\/\/.*/, token: "comment" },
    { regex: /\s*[a-z][\w.:]*(?=[\s;])/, sol: true, token: "keyword" },
    { regex: /@!?%\w+/, token: "meta" },
    { regex: /%[\w.]+/, token: "variable" },
    { regex: /\.\w+/, token: "type" },
    { regex: /-?\d[\w.]*/, token: "number" },
    { regex: /[\w$]+/, token: "string" },
  ],
});

const colours = HighlightStyle.define([
  { tag: tags.comment, color: "var(--muted)" },
  { tag: tags.keyword, color: "var(--code-keyword)" },
  { tag: tags.typeName, color: "var(--code-type)" },
  { tag: [tags.number, tags.bool], color: "var(--code-number)" },
  { tag: [tags.string, tags.character], color: "var(--code-string)" },
  { tag: [tags.meta, tags.processingInstruction], color: "var(--accent)" },
]);

function grammar(name: string): Extension {
  if (/\.(f|for|f\d\d|cuf|fh)$/i.test(name)) return StreamLanguage.define(fortran);
  if (name.endsWith(".ptx")) return StreamLanguage.define(ptx);
  return /\.(c|cc|cpp|cxx|cu|h|hh|hpp|hxx|cuh|inc|def)$/i.test(name) ? cpp() : [];
}

export function language(name: string): Extension {
  return [grammar(name), syntaxHighlighting(colours)];
}
