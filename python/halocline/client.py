"""Submits jobs, and finds earlier ones."""

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from .connection import Connection, HaloclineError, setting
from .job import Job

StrPath = str | os.PathLike[str]
Files = StrPath | Sequence[StrPath] | Mapping[str, str | bytes]
"""One path, several, or the contents by name."""


def read(files: Files) -> dict[str, bytes]:
    """Paths are named from the folder that holds them all, so that they can include each other."""
    if isinstance(files, Mapping):
        return {name: it.encode() if isinstance(it, str) else it for name, it in files.items()}
    given = [files] if isinstance(files, str | os.PathLike) else files
    paths = [Path(os.path.abspath(path)) for path in given]
    root = os.path.commonpath([path.parent for path in paths]) if paths else ""
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def words(name: str, values: Sequence[object]) -> list[str]:
    if isinstance(values, str):
        raise TypeError(f"`{name}` is a list of words, such as {values.split()}")
    return [str(value) for value in values]


class Client:
    """A service, by default that of HALOCLINE_URL and HALOCLINE_TOKEN.

    With neither variable set, it is the one that `halocline serve` started in this folder.
    """

    def __init__(self, url: str | None = None, token: str | None = None, retries: int = 8) -> None:
        if url and not token and "HALOCLINE_TOKEN" not in os.environ:
            raise HaloclineError(f"{url} needs a token: give one, or set HALOCLINE_TOKEN")
        url, token = url or setting("HALOCLINE_URL"), token or setting("HALOCLINE_TOKEN")
        self._connection = Connection(url, token, retries)

    def submit(
        self,
        sources: Files,
        *,
        inputs: Files = (),
        ranks: int = 1,
        device: Literal["auto", "gpu", "cpu", "ptx-sim"] = "auto",
        flags: Sequence[str] = (),
        args: Sequence[object] = (),
        **spec: Any,
    ) -> Job:
        """Queues a job.

        `sources` are the program's files with their headers, archives of them, or one bundle.
        `inputs` are files that it reads. `spec` is any other member of the API's JobSpec, such
        as `name` or `time_limit_seconds`.
        """
        if "sweep" in spec:
            raise TypeError("submit each job of a sweep by itself: they still share one compile")
        spec |= {"ranks": ranks, "device": device}
        spec |= {"flags": words("flags", flags), "args": words("args", args)}
        parts = [("source", file) for file in read(sources).items()]
        parts += [("input", file) for file in read(inputs).items()]
        response = self._connection.request(
            "POST",
            "jobs",
            data={"spec": json.dumps(spec)},
            files=parts,
            headers={"Idempotency-Key": str(uuid.uuid4())},
        )
        return Job(self._connection, response.json())

    def job(self, id: str) -> Job:
        """An earlier job."""
        return Job(self._connection, self._connection.request("GET", "jobs", id).json())
