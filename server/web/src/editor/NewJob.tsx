import type { JSX } from "preact";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { User } from "../api/types";
import { useAction, useLatest, useLoad } from "../lib/hooks";
import { go, href, setQuery, useRoute } from "../lib/router";
import { recall, remember } from "../lib/store";
import { confirm } from "../ui/Dialog";
import { Icon } from "../ui/Icon";
import { onSubmit, Select } from "../ui/inputs";
import { Failure, Notice, PageHead, Waiting } from "../ui/parts";
import { useCheck } from "./check";
import { draftOf, NO_SETTINGS, runSpec, submit, type Draft } from "./draft";
import { example, EXAMPLES } from "./examples";
import { fromDrop, type JobFile } from "./files";
import { FileTools } from "./FileTools";
import { Options } from "./Options";
import { shownFile, Workbench, type Position } from "./Workbench";

/** By user. The browser's storage has them too, but cannot hold uploaded data. */
const drafts = new Map<string, Draft>();

function savedDraft(user: string): Draft | undefined {
  const draft = drafts.get(user) ?? recall<Draft>(`draft.${user}`);
  return draft && { ...draft, settings: { ...NO_SETTINGS, ...draft.settings } };
}

/** False if some of it would not outlive the page. */
function saveDraft(user: string, draft: Draft): boolean {
  drafts.set(user, draft);
  const files = draft.files
    .filter((file) => file.text !== undefined || file.address)
    .map((file) => ({ ...file, blob: undefined }));
  return remember(`draft.${user}`, { ...draft, files }) && files.length === draft.files.length;
}

async function mayReplace(draft?: Draft): Promise<boolean> {
  const text = "Your draft has changes that were never run, and they would be lost.";
  return !draft?.isEdited || confirm({ title: "Replace your draft?", text, verb: "Replace" });
}

function Composer({ user, first }: { user: string; first: Draft }): JSX.Element {
  const [draft, setDraft] = useState(first);
  const [position, setPosition] = useState<Position>({});
  const latest = useLatest(draft);
  const check = useCheck(draft);
  const action = useAction();

  // Not after the next paint: the page may be gone by then.
  useLayoutEffect(() => {
    if (saveDraft(user, draft) || !draft.isEdited) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [user, draft]);

  function setFiles(files: JobFile[], shown?: string) {
    setDraft((old) => ({ ...old, files, isEdited: true, example: undefined }));
    if (shown) setPosition({ file: shown });
  }
  function setText(name: string, text: string) {
    const edit = (file: JobFile) =>
      file.name === name && file.text !== text ? { name, text, isInput: file.isInput } : file;
    const files = latest.current.files.map(edit);
    if (files.some((file, index) => file !== latest.current.files[index])) setFiles(files);
  }
  async function add(arriving: Promise<JobFile[]>) {
    const added = await arriving;
    const { files, settings } = latest.current;
    // A user's own sources take the place of an untouched example, whose `main` would clash.
    if (latest.current.example && added.some((file) => !file.isInput)) {
      setDraft({ files: added, settings: { ...settings, name: "", args: "", flags: "" }, isEdited: true });
    } else {
      setFiles([...files.filter((file) => !added.some(({ name }) => name === file.name)), ...added], added[0]?.name);
    }
  }
  async function choose(name: string) {
    if (!(await mayReplace(draft))) return;
    const { files, settings } = example(name);
    setDraft({
      files,
      settings: { ...draft.settings, name, args: settings.args, flags: settings.flags, compile: "" },
      isEdited: false,
      example: name,
    });
    setPosition({});
  }
  const attempt = useMemo(() => ({ draft, key: crypto.getRandomValues(new Uint32Array(4)).join("-") }), [draft]);
  async function run() {
    const job = await submit(draft.files, runSpec(draft.settings), attempt.key);
    saveDraft(user, { ...draft, isEdited: false });
    go(href(job.jobs.length > 1 ? ["sweeps", job.submission] : ["jobs", job.id]));
  }

  const onKeyDown = (event: KeyboardEvent) =>
    event.key === "Enter" && (event.ctrlKey || event.metaKey) && action.run(run);
  const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
  function onDrop(event: DragEvent) {
    if (!event.dataTransfer || !hasFiles(event)) return;
    // The editor would paste them.
    event.stopPropagation();
    event.preventDefault();
    const arriving = fromDrop(event.dataTransfer);
    action.run(() => add(arriving));
  }
  const upload = (files: Promise<JobFile[]>) => action.run(() => add(files));
  return (
    <div
      class="stack"
      onKeyDown={onKeyDown}
      onDragOver={(event) => hasFiles(event) && event.preventDefault()}
      onDropCapture={onDrop}
    >
      <PageHead title="New job">
        <Select
          inline
          label="Example"
          value={draft.example ?? ""}
          options={draft.example ? EXAMPLES : [["", "Choose…"], ...EXAMPLES]}
          onValue={(name) => action.run(() => choose(name))}
        />
        <button class="primary" form="options" aria-busy={action.isBusy}>
          <Icon name="play" /> Run
        </button>
      </PageHead>
      <Failure error={action.error} />
      <Workbench
        files={draft.files}
        position={position}
        findings={check.findings}
        isStale={!check.isCurrent}
        problem={check.error && <Notice tone="warn">Not checked: {check.error.message}</Notice>}
        fileTools={
          <FileTools
            files={draft.files}
            shown={shownFile(draft.files, position)}
            onFiles={setFiles}
            onUpload={upload}
          />
        }
        onPosition={setPosition}
        onText={setText}
      >
        <form id="options" onSubmit={onSubmit(() => action.run(run))}>
          <Options settings={draft.settings} onSettings={(settings) => setDraft({ ...draft, settings })} />
        </form>
      </Workbench>
    </div>
  );
}

/** `?from=JOB` and `?example=NAME` start a draft. They then leave the address, so that a reload keeps the changes. */
export function NewJob({ user: { name: user } }: { user: User }): JSX.Element {
  const { from, example: wanted } = useRoute().query;
  const isStarting = Boolean(from || wanted);
  const { error } = useLoad(`${from} ${wanted}`, async (signal) => {
    if (!isStarting) return;
    if (!from && !EXAMPLES.includes(wanted ?? "")) throw new Error(`there is no example “${wanted}”`);
    const draft = from ? await draftOf(from, signal) : example(wanted);
    if (await mayReplace(savedDraft(user))) saveDraft(user, draft);
    if (!signal.aborted) setQuery({ from: null, example: null });
  });
  return isStarting ? <Waiting error={error} /> : <Composer user={user} first={savedDraft(user) ?? example()} />;
}
