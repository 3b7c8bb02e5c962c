import type { JSX, TargetedEvent } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { url } from "../api/client";
import { isFinal, type Job } from "../api/types";
import { Icon } from "../ui/Icon";
import { Card, Empty } from "../ui/parts";
import type { Tail } from "./live";

const TITLES = { stdout: "Output", stderr: "Errors and messages" };

export function Output({ job, stream, tail }: { job: Job; stream: keyof typeof TITLES; tail: Tail }): JSX.Element {
  const box = useRef<HTMLPreElement>(null);
  // It keeps to the end until the user scrolls away. After a failed compile, the start matters.
  const isFollowing = useRef(job.failure !== "compile");
  useLayoutEffect(() => {
    if (isFollowing.current) box.current?.scrollTo({ top: box.current.scrollHeight });
  }, [tail]);
  const onScroll = ({ currentTarget: it }: TargetedEvent<HTMLElement>) => {
    isFollowing.current = it.scrollHeight - it.scrollTop - it.clientHeight < 24;
  };
  const download = tail.text && (
    <a class="button quiet" href={url("jobs", job.id, stream)} download={`${stream}.txt`}>
      <Icon name="download" /> {stream}
    </a>
  );
  return (
    <Card title={TITLES[stream]} tools={download}>
      {tail.text ? (
        <pre class="output" ref={box} tabIndex={0} role="group" aria-label={stream} onScroll={onScroll}>
          {tail.text}
        </pre>
      ) : (
        <Empty title={isFinal(job) ? "The program printed nothing" : "Nothing printed so far"} />
      )}
      {tail.isCut && <p class="hint">This is only the end. The download has all of it.</p>}
    </Card>
  );
}
