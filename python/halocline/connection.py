"""Requests to the service, which are repeated while it restarts."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

SAVED = Path("halocline-data/client.env")
# Seconds to connect, and of silence afterwards.
PATIENCE = (10, 120)


class HaloclineError(Exception):
    """The service refused a request with the HTTP `status`, or with None did not answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def setting(name: str) -> str:
    """A variable that `halocline serve` writes to client.env."""
    # The saved token must not go to an address that the environment gives.
    if SAVED.exists() and not os.environ.keys() & {"HALOCLINE_URL", "HALOCLINE_TOKEN"}:
        for line in SAVED.read_text().splitlines():
            if line.startswith(f"export {name}="):
                return line.partition("=")[2]
    if name not in os.environ:
        raise HaloclineError(f"{name} is not set: source the client.env of `halocline serve`")
    return os.environ[name]


class Connection:
    def __init__(self, url: str, token: str, retries: int) -> None:
        self.url = url.rstrip("/")
        self._token = token.strip()
        self._session = requests.Session()
        # As a header alone, the token would give way to an entry in ~/.netrc.
        self._session.auth = self._sign
        # Every request is safe to repeat: a submission carries an idempotency key.
        retry = Retry(
            retries,
            allowed_methods=None,
            status_forcelist=(429, 502, 503, 504),
            backoff_factor=0.25,
            backoff_max=5,
            raise_on_status=False,
        )
        self._session.mount(self.url, HTTPAdapter(max_retries=retry))

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request

    def request(self, method: str, *path: str, **options: Any) -> requests.Response:
        url = "/".join([self.url, "v1", *(quote(part, safe="") for part in path)])
        try:
            response = self._session.request(method, url, timeout=PATIENCE, **options)
        except requests.RequestException as error:
            raise HaloclineError(f"no answer from {self.url}: {error}") from error
        if response.ok:
            return response
        # A proxy's errors are not problem documents.
        if response.headers.get("Content-Type") == "application/problem+json":
            raise HaloclineError(response.json()["detail"], response.status_code)
        raise HaloclineError(f"the server answered {response.status_code}", response.status_code)
