import type { JSX, TargetedEvent } from "preact";
import { useEffect, useState } from "preact/hooks";
import { get, url, withQuery } from "../api/client";
import { isFinal, type Field, type Job } from "../api/types";
import { parseNumber } from "../lib/format";
import { useLatest, useLoad } from "../lib/hooks";
import { setQuery, useRoute } from "../lib/router";
import { loadProfile } from "../performance/profile";
import { Icon, IconButton } from "../ui/Icon";
import { Check, Input, Select, Slider } from "../ui/inputs";
import { Card, Empty, Waiting } from "../ui/parts";
import { blocksOf } from "./blocks";
import { parseSnapshot, product, stored, thinned, typeName, type Snapshot } from "./cells";
import { Curve } from "./Curve";
import { HeatMap } from "./HeatMap";
import { PALETTES } from "./palettes";
import { useShape } from "./shape";
import { useShared, useViewpoint } from "./viewpoint";

const FRAME_MILLISECONDS = 160;

/** While the job runs there are only snapshots. */
interface Film {
  name: string;
  dtype: string;
  shape: number[];
  snapshots: Snapshot[];
  last?: Field;
}

export function isShowable({ shape }: Field): boolean {
  return shape.length > 0 && product(shape) > 0;
}

async function loadFilms(job: string, signal: AbortSignal): Promise<Film[]> {
  const list = async (what: string) => (await get<Field[]>(url("jobs", job, what), signal)).filter(isShowable);
  const [fields, files] = await Promise.all([list("fields"), list("snapshots")]);
  const snapshots = files.flatMap(parseSnapshot).sort((a, b) => a.number - b.number);
  const films = new Map<string, Omit<Film, "snapshots">>([
    ...snapshots.map(({ of, file, shape }) => [of, { name: of, dtype: file.dtype, shape }] as const),
    ...fields.map((last) => [last.name, { ...last, last }] as const),
  ]);
  return [...films.values()].map((film) => ({
    ...film,
    snapshots: snapshots.filter(({ of, shape }) => of === film.name && `${shape}` === `${film.shape}`),
  }));
}

/** With no frame chosen, it shows the last, and so follows a running job. */
function usePlayback({ snapshots, last }: Film): {
  snapshot?: Snapshot;
  isPlaying: boolean;
  controls: JSX.Element | null;
} {
  const [frame, setFrame] = useShared("frame");
  const [isPlaying, setPlaying] = useState(false);
  const end = snapshots.length - (last ? 0 : 1);
  const found = frame ? snapshots.findIndex(({ number }) => number >= Number(frame)) : -1;
  const index = found < 0 ? end : found;
  const show = (to: number) => setFrame(to < end ? String(snapshots[to].number) : "");
  const advance = useLatest(() => (index < end ? show(index + 1) : setPlaying(false)));
  useEffect(() => {
    const timer = isPlaying ? setInterval(() => advance.current(), FRAME_MILLISECONDS) : undefined;
    return () => clearInterval(timer);
  }, [isPlaying, advance]);
  function toggle() {
    if (!isPlaying && index === end) show(0);
    setPlaying(!isPlaying);
  }
  const snapshot = snapshots.at(index);
  const controls = snapshots.length ? (
    <div class="toolbar below">
      <IconButton
        icon={isPlaying ? "pause" : "play"}
        label={isPlaying ? "Pause" : "Play the snapshots"}
        onClick={toggle}
      />
      <Slider
        label="Snapshot"
        value={index}
        max={end}
        text={snapshot ? `copy ${snapshot.number + 1}` : "final"}
        onValue={show}
      />
    </div>
  ) : null;
  return { snapshot, isPlaying, controls };
}

function FilmView({ job, film, isSmall }: { job: Job; film: Film; isSmall?: boolean }): JSX.Element {
  const { query } = useRoute();
  const { shape, controls: shapeControls } = useShape(film.shape);
  const { snapshot, isPlaying, controls: playback } = usePlayback(film);
  const cells = snapshot ? thinned(job.id, job.attempt, snapshot, shape) : stored(job.id, film.last as Field, shape);
  const { view, onView, planeOf, controls: slices } = useViewpoint(shape, cells.grain);
  const palette = PALETTES.find((name) => name === query.palette) ?? PALETTES[0];
  const profile = useLoad(`${isFinal(job)} ${query.borders}`, async (signal) =>
    query.borders ? loadProfile(job, signal) : null,
  ).data;
  const look = {
    palette,
    low: parseNumber(query.min),
    high: parseNumber(query.max),
    blocks: query.borders && profile ? blocksOf(profile.kernels, shape) : undefined,
  };
  const bind = (key: string) => ({ value: query[key] ?? "", onValue: (value: string) => setQuery({ [key]: value }) });
  const shown = snapshot?.file.name ?? film.name;
  // A snapshot that was thinned no longer has the cells to be folded.
  const isFolded = shape !== film.shape && product(snapshot?.file.shape ?? shape) === product(shape);
  const download = (form: string) => (
    <a
      class="button quiet"
      href={withQuery(url("jobs", job.id, "fields", `${shown}.${form}`), { shape: isFolded ? shape.join() : null })}
      download={`${shown}.${form}`}
    >
      <Icon name="download" /> .{form}
    </a>
  );
  function savePicture({ currentTarget }: TargetedEvent<HTMLElement>) {
    const canvas = currentTarget.closest(".card")?.querySelector("canvas");
    Object.assign(document.createElement("a"), { href: canvas?.toDataURL(), download: `${shown}.png` }).click();
  }
  // The rest of the page, with the pointer's value and the sliders, takes this much of the window.
  const height = isSmall ? 310 : Math.max(320, innerHeight - 420 - 52 * [slices, playback].filter(Boolean).length);
  return (
    <>
      {!isSmall && (
        <div class="toolbar">
          <Select inline label="Colours" {...bind("palette")} value={palette} options={PALETTES} />
          <Input inline label="From" size={6} placeholder="least" {...bind("min")} />
          <Input inline label="To" size={6} placeholder="greatest" {...bind("max")} />
          <Check
            label="Ranks' borders"
            checked={!!query.borders}
            onValue={(isOn) => setQuery({ borders: isOn ? 1 : null })}
          />
          {query.borders && profile === null && <span class="muted">They are known once the program has ended.</span>}
          {query.borders && profile && !look.blocks && <span class="muted">Show it as a grid to see them.</span>}
          <span class="row end">
            {["npy", "vti"].map(download)}
            <button class="quiet" onClick={savePicture}>
              <Icon name="download" /> .png
            </button>
          </span>
        </div>
      )}
      {shape.length > 1 ? (
        <HeatMap
          name={film.name}
          plane={planeOf(cells)}
          look={look}
          holdsScale={isPlaying}
          view={view}
          mostHeight={height}
          onView={onView}
        />
      ) : (
        <Curve name={film.name} cells={cells} height={height} />
      )}
      {slices}
      {playback}
      {(!isSmall || film.shape.length === 1) && shapeControls}
    </>
  );
}

export function Fields({ job, isSmall }: { job: Job; isSmall?: boolean }): JSX.Element {
  const { field } = useRoute().query;
  const every = job.state === "running" ? 1000 : undefined;
  const { data: films, error } = useLoad(`${job.attempt} ${job.state}`, (signal) => loadFilms(job.id, signal), {
    every,
    keep: true,
  });
  const interest = (film: Film) => product(film.shape) * (1 + film.snapshots.length);
  const film = films?.find(({ name }) => name === field) ?? films?.toSorted((a, b) => interest(b) - interest(a))[0];
  if (!films || !film) {
    return (
      <Card title="Fields">
        {films ? (
          <Empty title={isFinal(job) ? "No fields" : "No fields so far"}>
            Each array that the program copies from the device is shown here. An <code>update host</code> in the time
            loop lets you watch it change.
          </Empty>
        ) : (
          <Waiting error={error} />
        )}
      </Card>
    );
  }
  const tools = (
    <>
      <Select
        inline
        label="Field"
        value={film.name}
        options={films.map(({ name }) => name)}
        onValue={(field) => setQuery({ field, shape: null })}
      />
      <span class="muted">
        {film.shape.join(" × ")} {typeName(film.dtype)}
      </span>
    </>
  );
  return (
    <Card title="Fields" tools={tools}>
      <FilmView key={film.name} job={job} film={film} isSmall={isSmall} />
    </Card>
  );
}
