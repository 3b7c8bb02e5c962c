import type { JSX } from "preact";
import { join } from "shlex";
import { get, url } from "../api/client";
import type { Field, Job, Profile } from "../api/types";
import { difference, stored, type Cells } from "../fields/cells";
import { Curve } from "../fields/Curve";
import { isShowable } from "../fields/Fields";
import { HeatMap } from "../fields/HeatMap";
import { useShape } from "../fields/shape";
import { useViewpoint } from "../fields/viewpoint";
import { bytes, duration, NONE, number, resources, sum } from "../lib/format";
import { useLoad } from "../lib/hooks";
import { href, setQuery, useRoute } from "../lib/router";
import { Select } from "../ui/inputs";
import { Await, Card, Empty, PageHead, State, Table } from "../ui/parts";
import { gigacells, loadProfile, total } from "./profile";

interface Side {
  job: Job;
  profile: Profile | null;
  fields: Field[];
}

async function loadSide(id: string, signal: AbortSignal): Promise<Side> {
  const job = await get<Job>(url("jobs", id), signal);
  const [profile, fields] = await Promise.all([
    loadProfile(job, signal),
    get<Field[]>(url("jobs", id, "fields"), signal),
  ]);
  return { job, profile, fields: fields.filter(isShowable) };
}

function Figures({ sides }: { sides: Side[] }): JSX.Element {
  const words = (title: string, of: (job: Job) => JSX.Element | string) => (
    <tr>
      <th scope="row">{title}</th>
      {sides.map(({ job }) => (
        <td class="wraps">{of(job) || NONE}</td>
      ))}
      <td />
    </tr>
  );
  function figures(
    title: JSX.Element | string,
    of: (profile: Profile) => number | undefined,
    show: (value: number) => string,
  ) {
    const [a, b] = sides.map(({ profile }) => (profile ? of(profile) : undefined));
    return (
      <tr>
        <th scope="row">{title}</th>
        {[a, b].map((value) => (
          <td>{value === undefined ? NONE : show(value)}</td>
        ))}
        <td class="number">{a && b ? `${number(b / a)}×` : NONE}</td>
      </tr>
    );
  }
  const kernels = new Set(sides.flatMap(({ profile }) => profile?.kernels.map(({ name }) => name) ?? []));
  return (
    <Table label="Both jobs" heads={[".Measure", "A", "B", "B ÷ A#"]}>
      {words("Job", (job) => (
        <a href={href(["jobs", job.id])}>{job.name}</a>
      ))}
      {words("State", (job) => (
        <State job={job} />
      ))}
      {words("Runs on", (job) => resources(job.spec))}
      {words("Flags and arguments", ({ spec }) => join([...spec.flags, ...spec.args]))}
      {words("Optimisation", ({ spec }) => `${spec.opt ?? "highest"}${spec.fma ? ", with fused multiply-add" : ""}`)}
      {figures("Run time", (profile) => profile.seconds, duration)}
      {figures("Time in kernels", (profile) => total(profile.kernels, "seconds"), duration)}
      {figures("GCell/s", (profile) => gigacells(profile.kernels), number)}
      {figures("Steps in a launch", (profile) => profile.steps_fused, number)}
      {figures("Halos sent", (profile) => sum(profile.ranks.map((rank) => rank.halo_bytes_sent)), bytes)}
      {[...kernels].map((name) =>
        figures(<code>{name}</code>, (profile) => profile.kernels.find((it) => it.name === name)?.seconds, duration),
      )}
    </Table>
  );
}

function verdict(low: number, high: number, isEveryCell: boolean): string {
  const largest = Math.max(-low, high);
  const where = isEveryCell ? "every cell" : "the cells that are shown";
  return largest ? `The largest difference is ${number(largest)}, over ${where}.` : `They are equal in ${where}.`;
}

function Maps({ jobs, pair }: { jobs: string[]; pair: Field[] }): JSX.Element {
  const { shape, controls: shapeControls } = useShape(pair[0].shape);
  const { view, onView, planeOf, controls } = useViewpoint(shape, 1);
  const [a, b] = pair.map((field, index) => stored(jobs[index], field, shape));
  const map = (title: string, cells: Cells, isDifference = false) => (
    <div role="group" aria-label={title}>
      <h3>{title}</h3>
      {shape.length > 1 ? (
        <HeatMap
          name={isDifference ? `Δ${pair[0].name}` : pair[0].name}
          plane={planeOf(cells)}
          look={{ palette: isDifference ? "diverging" : "viridis" }}
          mostHeight={400}
          verdict={isDifference ? verdict : undefined}
          view={view}
          onView={onView}
        />
      ) : (
        <Curve name={pair[0].name} cells={cells} height={240} />
      )}
    </div>
  );
  return (
    <>
      <div class="maps">
        {map("A", a)}
        {map("B", b)}
        {map("B − A", difference(a, b), true)}
      </div>
      {controls}
      {shapeControls}
    </>
  );
}

function Difference({ sides: [a, b] }: { sides: Side[] }): JSX.Element {
  const { field } = useRoute().query;
  const pairs = a.fields.flatMap((first) =>
    b.fields
      .filter(({ name, shape }) => name === first.name && `${shape}` === `${first.shape}`)
      .map((second) => [first, second]),
  );
  const pair = pairs.find(([{ name }]) => name === field) ?? pairs.at(0);
  const tools = pair && (
    <Select
      inline
      label="Field"
      value={pair[0].name}
      options={pairs.map(([{ name }]) => name)}
      onValue={(field) => setQuery({ field, shape: null })}
    />
  );
  return (
    <Card title="Fields" tools={tools}>
      {pair ? (
        <Maps key={pair[0].name} jobs={[a.job.id, b.job.id]} pair={pair} />
      ) : (
        <Empty title="No field in common">A difference needs a field of the same name and shape in both jobs.</Empty>
      )}
    </Card>
  );
}

export function Compare({ ids }: { ids: string[] }): JSX.Element {
  const sides = useLoad(ids.join(), (signal) => Promise.all(ids.map((id) => loadSide(id, signal))));
  return (
    <>
      <PageHead title="Compare">
        <a class="button" href={href(["compare", ...ids.toReversed()])}>
          Swap A and B
        </a>
      </PageHead>
      <Await loaded={sides}>
        {(sides) => (
          <>
            <Card title="Side by side">
              <div class="sides">
                <Figures sides={sides} />
              </div>
            </Card>
            <Difference sides={sides} />
          </>
        )}
      </Await>
    </>
  );
}
