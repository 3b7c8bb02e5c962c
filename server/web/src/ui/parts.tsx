// The small pieces that every page is made of.

import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import type { Job } from "../api/types";
import { clamp, sentence } from "../lib/format";
import { useTitle, type Loaded } from "../lib/hooks";

interface Parent {
  children?: ComponentChildren;
}

type Titled = Parent & { title: string };

export function PageHead({ title, about, children }: Titled & { about?: ComponentChildren }): JSX.Element {
  useTitle(title);
  return (
    <div class="page-head">
      <div>
        <h1>{title}</h1>
        {about && <div class="about">{about}</div>}
      </div>
      <div class="row">{children}</div>
    </div>
  );
}

export function Card({ title, tools, children }: Titled & { tools?: ComponentChildren }): JSX.Element {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <header>
        <h2 id={id}>{title}</h2>
        <div class="row">{tools}</div>
      </header>
      {children}
    </section>
  );
}

/** Sets what stands between backticks as code. Nothing else in the text has any meaning. */
export function Prose({ text = "" }: { text?: string }): JSX.Element {
  return <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

export function Empty({ title, children }: Titled): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <div>{children}</div>
    </div>
  );
}

export function Notice({ tone, children }: Parent & { tone: "bad" | "warn" | "info" | "good" }): JSX.Element {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  );
}

export function Failure({ error }: { error?: Error }): JSX.Element | null {
  return error ? (
    <Notice tone="bad">
      <Prose text={sentence(error.message)} />
    </Notice>
  ) : null;
}

export function Waiting({ error }: { error?: Error }): JSX.Element {
  if (error) return <Failure error={error} />;
  return (
    <div class="empty" role="status">
      <span class="spinner" /> Loading…
    </div>
  );
}

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children(data: T): JSX.Element }): JSX.Element {
  return loaded.data === undefined ? <Waiting error={loaded.error} /> : children(loaded.data);
}

export function State({ job }: { job: Job }): JSX.Element {
  const word = job.cancel_requested && !job.finished_at ? "cancelling" : job.state;
  return <span class={`badge ${word}`}>{word}</span>;
}

export function Stats({ children }: Parent): JSX.Element {
  return <dl class="stats">{children}</dl>;
}

export function Stat({ label, note, children }: Parent & { label: string; note?: ComponentChildren }): JSX.Element {
  return (
    <div>
      <dt>{label}</dt>
      <dd class="value">{children}</dd>
      {note && <dd class="muted">{note}</dd>}
    </div>
  );
}

/** Decoration for a figure that stands beside it. */
export function Bar({ share }: { share: number }): JSX.Element {
  return (
    <span class="bar">
      <span style={{ width: `${100 * clamp(share, 0, 1)}%` }} />
    </span>
  );
}

/** A head that ends in `#` is that of a column of numbers, and one that starts with `.` is not shown. */
export function Table({ label, heads, children }: Parent & { label: string; heads: string[] }): JSX.Element {
  return (
    <div class="scroll" tabIndex={0} role="group" aria-label={label}>
      <table>
        <thead>
          <tr>
            {heads.map((head) => (
              <th scope="col" class={head.endsWith("#") ? "number" : undefined}>
                {head.startsWith(".") ? <span class="unseen">{head.slice(1)}</span> : head.replace(/#$/, "")}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
