// The parts of /openapi.json that the dashboard uses.

export const STATES = [
  "queued",
  "compiling",
  "pending",
  "running",
  "storing",
  "succeeded",
  "failed",
  "cancelled",
] as const;
export type JobState = (typeof STATES)[number];

export interface Spec {
  name?: string;
  ranks: number;
  grid?: string;
  device: string;
  gpus?: number;
  opt?: number;
  fma: boolean;
  check: boolean;
  flags: string[];
  compile?: string[];
  compile_only: boolean;
  args: string[];
  priority: number;
  time_limit_seconds?: number;
  memory_bytes?: number;
  scheduler: { partition?: string; account?: string; qos?: string; nodes?: number };
  sweep?: { ranks: number }[];
}

export interface Job {
  id: string;
  name: string;
  user: string;
  state: JobState;
  reason: string | null;
  unrunnable: boolean;
  failure: string | null;
  exit_code: number | null;
  cancel_requested: boolean;
  attempt: number;
  agent: string | null;
  scheduler: { id: string; state: string; reason: string | null } | null;
  cached: boolean;
  submission: string;
  spec: Spec;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

export interface Submitted extends Job {
  jobs: string[];
}

export interface JobPage {
  jobs: Job[];
  next: string | null;
}

export interface Attempt {
  number: number;
  agent: string;
  started_at: string;
  ended_at: string | null;
  failure: string | null;
  message: string | null;
}

export interface Output {
  attempt: number;
  text: string;
}

export interface Reduction {
  name: string;
  at: string;
  step: number;
  seconds: number;
  value: number | null;
}

export interface FileInfo {
  name: string;
  bytes: number;
  kind: "source" | "input" | "file";
}

export interface Field {
  name: string;
  dtype: string;
  shape: number[];
  bytes: number;
}

/** Columns and lengths count bytes. Column 0 stands for the whole line. */
export interface Span {
  file: string;
  line: number;
  column: number;
  length: number;
}

export interface Diagnostic {
  severity: "error" | "unsupported" | "internal" | "warning" | "note";
  message: string;
  labels: [Span, string][];
  help: string | null;
}

export interface Kernel {
  name: string;
  at: string;
  steps: number;
  /** The ranks along z, y and x. */
  grid?: number[];
  launches: number;
  level: number;
  cells: number;
  bytes: number;
  seconds: number;
}

export interface TraceEvent {
  ph: string;
  name: string;
  cat: string;
  pid: number;
  tid: number;
  ts: number;
  dur: number;
}

export interface Profile {
  seconds: number;
  steps_fused: number;
  copy_bytes_per_second: number | null;
  ranks: { rank: number; device: string; cells_computed: number; peak_device_bytes: number; halo_bytes_sent: number }[];
  kernels: Kernel[];
  notes: { at: string | null; message: string }[];
  traceEvents: TraceEvent[];
}

export interface Pool {
  partition: string | null;
  nodes: number;
  ranks_per_node: number;
  gpus_per_node: number;
  max_seconds: number;
  max_memory_bytes: number;
  accounts: string[];
  qos: string[];
}

export interface Agent {
  id: string;
  offer: {
    name: string;
    launcher: string;
    slots: number;
    pools: Pool[];
    gpus: { uuid: string; name: string; memory_bytes: number }[];
  };
  online: boolean;
  draining: boolean;
  jobs: number;
  busy_gpus: string[];
  seen_at: string;
}

export interface Cluster {
  agents: Agent[];
  queued_jobs: number;
  active_jobs: number;
}

export type Quota = Record<
  "queued_jobs" | "gpus" | "time_limit_seconds" | "storage_bytes" | "requests_per_second",
  number | null
>;

export interface User {
  name: string;
  role: "user" | "admin" | "agent";
  disabled: boolean;
  share: number;
  quota: Quota;
  usage: { queued_jobs: number; storage_bytes: number; recent_rank_seconds: number };
}

export interface Token {
  id: string;
  user: string;
  label: string;
  created_at: string;
  expires_at: string | null;
  secret?: string;
}

export function isFinal(job: Job): boolean {
  return job.finished_at !== null;
}
