// The files of a job, wherever they come from.

import { get, request, url } from "../api/client";
import type { FileInfo } from "../api/types";

export interface JobFile {
  name: string;
  /** The program reads it, and the compiler does not see it. */
  isInput: boolean;
  /** What the editor shows. Archives and large files have none. */
  text?: string;
  /** The exact bytes until the text is edited, so that line ends and encodings survive. */
  blob?: Blob;
  /** Where an earlier job has it, if it is too large to fetch before it is needed. */
  address?: string;
}

const MOST_TEXT_BYTES = 2 << 20;
const SOURCE =
  /\.(c|cc|cpp|cxx|cu|h|hh|hpp|hxx|cuh|inc|def|f|for|f77|f90|f95|f03|f08|cuf|fh|hcl|tar|tgz|tar\.gz|zip)$/i;

export function isSourceName(name: string): boolean {
  return SOURCE.test(name);
}

export function fileUrl(job: string, folder: string, name: string): string {
  return url("jobs", job, folder, ...name.split("/"));
}

function decode(bytes: Uint8Array): string | undefined {
  return bytes.includes(0) ? undefined : new TextDecoder().decode(bytes);
}

async function fromBlob(name: string, blob: Blob, isInput: boolean): Promise<JobFile> {
  const text = blob.size > MOST_TEXT_BYTES ? undefined : decode(new Uint8Array(await blob.arrayBuffer()));
  return { name, isInput, blob, text: text?.replace(/\r\n?/g, "\n") };
}

export function fromDisk(file: File, name = file.name): Promise<JobFile> {
  return fromBlob(name, file, !isSourceName(name));
}

async function walk(entry: FileSystemEntry, name: string): Promise<JobFile[]> {
  if (entry.isFile)
    return [await fromDisk(await new Promise((...ends) => (entry as FileSystemFileEntry).file(...ends)), name)];
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const files: JobFile[] = [];
  for (;;) {
    const inside = await new Promise<FileSystemEntry[]>((...ends) => reader.readEntries(...ends));
    if (!inside.length) return files;
    for (const child of inside.filter((it) => !it.name.startsWith("."))) {
      files.push(...(await walk(child, name ? `${name}/${child.name}` : child.name)));
    }
  }
}

/** A folder that is dropped alone becomes the job's folder. */
export async function fromDrop({ items, files }: DataTransfer): Promise<JobFile[]> {
  const entries = [...items].flatMap((item) => item.webkitGetAsEntry() ?? []);
  if (!entries.length) return Promise.all([...files].map((file) => fromDisk(file)));
  const isRoot = entries.length === 1 && entries[0].isDirectory;
  return (await Promise.all(entries.map((entry) => walk(entry, isRoot ? "" : entry.name)))).flat();
}

export async function fromJob(job: string, signal: AbortSignal): Promise<JobFile[]> {
  const files: JobFile[] = [];
  for (const { name, bytes, kind } of await get<FileInfo[]>(url("jobs", job, "sources"), signal)) {
    const address = fileUrl(job, "sources", name);
    const isInput = kind === "input";
    if (isInput || bytes > MOST_TEXT_BYTES) files.push({ name, isInput, address });
    else files.push({ ...(await fromBlob(name, await (await request(address, { signal })).blob(), false)), address });
  }
  return files;
}

export async function content({ blob, text, address }: JobFile): Promise<Blob> {
  return blob ?? (text === undefined && address ? (await request(address)).blob() : new Blob([text ?? ""]));
}
