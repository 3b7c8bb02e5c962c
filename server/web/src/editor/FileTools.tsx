import type { JSX, TargetedEvent } from "preact";
import { useRef, useState } from "preact/hooks";
import { confirm, Dialog } from "../ui/Dialog";
import { IconButton } from "../ui/Icon";
import { Check, Input, onSubmit } from "../ui/inputs";
import { Failure } from "../ui/parts";
import { fromDisk, type JobFile, type Upload } from "./files";

interface FormProps {
  title: string;
  file: JobFile;
  taken: string[];
  onDone(file?: JobFile): void;
}

function FileForm({ title, file, taken, onDone }: FormProps): JSX.Element {
  const [name, setName] = useState(file.name);
  const [isInput, setInput] = useState(file.isInput);
  const isTaken = name !== file.name && taken.includes(name.trim());
  return (
    <Dialog title={title} onClose={() => onDone()}>
      <form onSubmit={onSubmit(() => onDone({ ...file, name: name.trim(), isInput }))}>
        <Failure error={isTaken ? new Error("another file has this name") : undefined} />
        <div class="body stack">
          <Input label="File name" placeholder="solver.c" required autofocus value={name} onValue={setName} />
          <Check label="It is input for the program, not a source" checked={isInput} onValue={setInput} />
        </div>
        <footer>
          <button class="primary" disabled={isTaken || !name.trim()}>
            Save
          </button>
        </footer>
      </form>
    </Dialog>
  );
}

interface Props {
  files: JobFile[];
  shown?: JobFile;
  onFiles(files: JobFile[], shown?: string): void;
  onUpload(upload: Promise<Upload>): void;
}

export function FileTools({ files, shown, onFiles, onUpload }: Props): JSX.Element {
  const [naming, setNaming] = useState<JobFile>();
  const picker = useRef<HTMLInputElement>(null);
  function save(file?: JobFile) {
    if (file) onFiles(naming?.name ? files.map((it) => (it === naming ? file : it)) : [...files, file], file.name);
    setNaming(undefined);
  }
  async function remove() {
    const text = `${shown?.name} leaves this draft, with any changes to it.`;
    if (await confirm({ title: "Remove this file?", text, verb: "Remove" }))
      onFiles(files.filter((it) => it !== shown));
  }
  function upload({ currentTarget }: TargetedEvent<HTMLInputElement>) {
    onUpload(fromDisk(currentTarget.files ?? []));
    currentTarget.value = "";
  }
  return (
    <>
      <IconButton icon="plus" label="New file" onClick={() => setNaming({ name: "", text: "", isInput: false })} />
      <IconButton icon="upload" label="Upload files" onClick={() => picker.current?.click()} />
      <IconButton icon="edit" label="Rename this file" disabled={!shown} onClick={() => setNaming(shown)} />
      <IconButton icon="trash" label="Remove this file" disabled={!shown} onClick={remove} />
      <input ref={picker} type="file" multiple hidden onChange={upload} />
      {naming && (
        <FileForm
          title={naming.name ? "Rename" : "New file"}
          file={naming}
          taken={files.map((it) => it.name)}
          onDone={save}
        />
      )}
    </>
  );
}
