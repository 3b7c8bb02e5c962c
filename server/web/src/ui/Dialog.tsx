import type { ComponentChildren, JSX } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { Store, useStore } from "../lib/store";
import { IconButton } from "./Icon";

interface Props {
  title: string;
  wide?: boolean;
  children: ComponentChildren;
  onClose(): void;
}

export function Dialog({ title, wide, children, onClose }: Props): JSX.Element {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing it, unlike removing it, hands the focus back.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} class={wide ? "card wide" : "card"} aria-labelledby={id} onCancel={onClose}>
      <header>
        <h2 id={id}>{title}</h2>
        <IconButton icon="close" label="Close" onClick={onClose} />
      </header>
      {children}
    </dialog>
  );
}

interface Question {
  title: string;
  text: string;
  verb: string;
}

const open = new Store<(Question & { answer(yes: boolean): void }) | null>(null);

/** Asks before something that cannot be undone. */
export function confirm(question: Question): Promise<boolean> {
  return new Promise((resolve) => {
    const answer = (yes: boolean) => {
      open.set(null);
      resolve(yes);
    };
    open.set({ ...question, answer });
  });
}

export function Confirmation(): JSX.Element | null {
  const question = useStore(open);
  if (!question) return null;
  return (
    <Dialog title={question.title} onClose={() => question.answer(false)}>
      <p class="body">{question.text}</p>
      <footer>
        <button onClick={() => question.answer(false)}>Go back</button>
        <button class="danger" onClick={() => question.answer(true)}>
          {question.verb}
        </button>
      </footer>
    </Dialog>
  );
}
