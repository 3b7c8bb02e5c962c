"""A job, and its results."""

import json
import math
import operator
import time
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from requests import Response
from urllib3.exceptions import HTTPError

from .connection import Connection, HaloclineError

Index = SupportsIndex | slice


def index_text(index: Index) -> str:
    if not isinstance(index, slice):
        return str(operator.index(index))
    return ":".join("" if it is None else str(it) for it in (index.start, index.stop, index.step))


class Job:
    """`info` is the API's Job, as it was last fetched."""

    def __init__(self, connection: Connection, info: dict[str, Any]) -> None:
        self._connection = connection
        self.id: str = info["id"]
        self.info = info

    def __repr__(self) -> str:
        return f"<Job {self.id} {self.info['name']!r}: {self.info['state']}>"

    def _get(self, *path: str, **options: Any) -> Response:
        return self._connection.request("GET", "jobs", self.id, *path, **options)

    def state(self) -> str:
        """Asks the service. It ends as "succeeded", "failed" or "cancelled"."""
        self.info = self._get().json()
        return str(self.info["state"])

    def wait(self, timeout: float = math.inf) -> "Job":
        """Returns the job once it has succeeded.

        Raises JobFailed if it does not, or if no agent could ever run it. After `timeout`
        seconds it raises TimeoutError, and the job goes on.
        """
        start = time.monotonic()
        while (state := self.state()) != "succeeded":
            if state in ("failed", "cancelled") or self.info["unrunnable"]:
                raise JobFailed(self)
            waited = time.monotonic() - start
            if waited >= timeout:
                raise TimeoutError(f"job {self.id} is still {state}")
            time.sleep(min(0.02 + waited / 10, 2, timeout - waited))
        return self

    def cancel(self) -> None:
        self.info = self._connection.request("POST", "jobs", self.id, "cancel").json()

    def stdout(self) -> str:
        return self._get("stdout").content.decode(errors="replace")

    def stderr(self) -> str:
        """The compiler's messages come first."""
        return self._get("stderr").content.decode(errors="replace")

    def fields(self) -> dict[str, tuple[int, ...]]:
        """The shape of each array that the program copied out."""
        return {field["name"]: tuple(field["shape"]) for field in self._get("fields").json()}

    def field(self, name: str, index: Index | tuple[Index, ...] = ()) -> NDArray[Any]:
        """An array, or only a part of it: `job.field("u", np.s_[64, ::4, ::4])`."""
        axes = index if isinstance(index, tuple) else (index,)
        query = {"slice": ",".join(map(index_text, axes))} if axes else {}
        with self._get("fields", f"{name}.npy", params=query, stream=True) as response:
            response.raw.decode_content = True
            try:
                return np.lib.format.read_array(response.raw)
            except HTTPError as error:
                raise HaloclineError(f"the download of {name} broke off: {error}") from error

    def history(self) -> dict[str, NDArray[np.float64]]:
        """Each reduction's results in order, such as the residual's, by "NAME (FILE:LINE)"."""
        series: dict[str, list[float | None]] = {}
        for point in map(json.loads, self._get("history").content.splitlines()):
            series.setdefault(f"{point['name']} ({point['at']})", []).append(point["value"])
        return {name: np.array(values, dtype=np.float64) for name, values in series.items()}

    def file(self, name: str) -> bytes:
        """A file that the program wrote."""
        return self._get("files", name).content

    def profile(self) -> dict[str, Any]:
        return dict(self._get("profile").json())


class JobFailed(HaloclineError):
    """The message has the reason, and the end of the job's stderr."""

    def __init__(self, job: Job) -> None:
        reason = job.info["reason"] or job.info["state"]
        super().__init__(f"job {job.id}: {reason}\n{job.stderr()[-4000:]}".rstrip())
        self.job = job
