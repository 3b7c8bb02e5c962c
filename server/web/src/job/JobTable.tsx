import type { JSX } from "preact";
import { join } from "shlex";
import { isFinal, type Job } from "../api/types";
import { ago, dateTime, elapsed, resources } from "../lib/format";
import { useAction, useNow } from "../lib/hooks";
import { go, href } from "../lib/router";
import { IconButton } from "../ui/Icon";
import { Failure, State, Table } from "../ui/parts";
import { cancelJob, deleteJob } from "./actions";

interface Props {
  jobs: Job[];
  showsUser?: boolean;
  /** The two jobs, at most, that are ticked for a comparison. */
  chosen: string[];
  onChosen(ids: string[]): void;
  onChange(): void;
}

export function JobTable({ jobs, showsUser, chosen, onChosen, onChange }: Props): JSX.Element {
  const now = useNow(!jobs.every(isFinal));
  const action = useAction();
  const act = (work: Promise<unknown>) => action.run(() => work.then(onChange));
  const toggle = (id: string) =>
    onChosen(chosen.includes(id) ? chosen.filter((it) => it !== id) : [...chosen.slice(-1), id]);
  const heads = [
    ".Compare",
    "Name",
    "State",
    "Runs on",
    ...(showsUser ? ["User"] : []),
    "Submitted",
    "Took#",
    ".Actions",
  ];
  return (
    <div class="jobs">
      <Failure error={action.error} />
      <Table label="Jobs" heads={heads}>
        {jobs.map((job) => (
          <tr key={job.id}>
            <td class="tight">
              <input
                type="checkbox"
                aria-label={`Compare ${job.name}`}
                checked={chosen.includes(job.id)}
                onChange={() => toggle(job.id)}
              />
            </td>
            <td class="name">
              <a href={href(["jobs", job.id])}>{job.name}</a>
              <div class="muted clipped" title={job.reason ?? undefined}>
                {job.reason ?? join([...job.spec.flags, ...job.spec.args])}
              </div>
            </td>
            <td>
              <State job={job} />
            </td>
            <td class="detail">{resources(job.spec)}</td>
            {showsUser && <td class="detail">{job.user}</td>}
            <td class="detail" title={dateTime(job.created_at)}>
              {ago(job.created_at)}
            </td>
            <td class="number detail">{elapsed(job, now)}</td>
            <td class="tight">
              <IconButton
                icon="again"
                label={`Run ${job.name} again with changes`}
                onClick={() => go(href(["new"], { from: job.id }))}
              />
              {isFinal(job) ? (
                <IconButton icon="trash" label={`Delete ${job.name}`} onClick={() => act(deleteJob(job))} />
              ) : (
                <IconButton
                  icon="stop"
                  label={`Cancel ${job.name}`}
                  disabled={job.cancel_requested}
                  onClick={() => act(cancelJob(job))}
                />
              )}
            </td>
          </tr>
        ))}
      </Table>
    </div>
  );
}
