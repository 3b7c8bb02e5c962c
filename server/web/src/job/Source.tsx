import type { JSX } from "preact";
import { useMemo } from "preact/hooks";
import type { Job } from "../api/types";
import { fromJob } from "../editor/files";
import { loadFindings, parsePlace, type Mark } from "../editor/findings";
import { Workbench } from "../editor/Workbench";
import { parseNumber } from "../lib/format";
import { useLoad } from "../lib/hooks";
import { href, setQuery, useRoute } from "../lib/router";
import { isObstacle, useProfile } from "../performance/profile";
import { Await, Empty, Failure } from "../ui/parts";

/** `at` is `FILE:LINE`. */
export function SourceLink({ job, at }: { job: string; at: string | null }): JSX.Element | null {
  const place = parsePlace(at);
  return place ? <a href={href(["jobs", job, "source"], { ...place })}>{at}</a> : null;
}

export function Source({ job }: { job: Job }): JSX.Element {
  const { query } = useRoute();
  const position = useMemo(() => ({ file: query.file, line: parseNumber(query.line) }), [query]);
  const files = useLoad(job.id, (signal) => fromJob(job.id, signal));
  const found = useLoad(job.state, (signal) => loadFindings(job.id, signal), { keep: true });
  const profile = useProfile(job).data;
  const notes = useMemo(
    () =>
      profile?.notes.flatMap(({ at, message }): Mark[] => {
        const place = parsePlace(at);
        return place ? [{ ...place, tone: isObstacle(message) ? "warning" : "note", text: message }] : [];
      }),
    [profile],
  );
  const isCompiled =
    found.data && (found.data.diagnostics.length > 0 || found.data.regions.length > 0 || job.state === "succeeded");
  const problem = found.error ? (
    <Failure error={found.error} />
  ) : (
    found.data && !isCompiled && <Empty title="Nothing from the compiler" />
  );
  return (
    <Await loaded={files}>
      {(files) => (
        <Workbench
          files={files}
          position={position}
          findings={isCompiled ? found.data : undefined}
          notes={notes}
          problem={problem}
          onPosition={({ file, line }) => setQuery({ file, line })}
        />
      )}
    </Await>
  );
}
