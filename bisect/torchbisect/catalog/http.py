"""Requests to package indexes: patient with a server that stumbles, quick to give up on one that is absent."""

import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from torchbisect import __version__
from torchbisect.core.errors import Fault
from torchbisect.core.masking import mask
from torchbisect.core.stopping import unless_stopped

# Seconds to connect, and seconds of silence after which a server has stalled.
TIMEOUT = (4.0, 30.0)
TRIES = 3
# PyTorch's index answers 403 for what it does not have.
ABSENT = (403, 404, 410)
_NO_ANSWER = (requests.ConnectionError, requests.Timeout, requests.exceptions.RetryError)

# For each host that an index keeps its files on, the index's own. Downloads open sessions of their own.
_first_hosts: dict[str, str] = {}


def fall_back_on(index: str, links: Iterable[str]) -> None:
    """Where the hosts of these links do not answer, have the index's host asked for the same paths."""
    first = _origin(index)
    _first_hosts.update(dict.fromkeys(set(map(_origin, links)) - {first}, first))


def _origin(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


class HttpSession(requests.Session):
    """Raises `Stopped` once `stop` is set. A timeout alone would never end an answer that drips."""

    def __init__(self, stop: threading.Event) -> None:
        super().__init__()
        self.stop = stop
        self._silent: set[str] = set()

    def request(self, method: Any, url: Any, *args: Any, **kwargs: Any) -> requests.Response:
        send = super().request

        def ask(address: str) -> requests.Response:
            return unless_stopped(self.stop, partial(send, method, address, *args, **kwargs))

        host = _origin(url)
        if host not in _first_hosts:
            return ask(url)
        if host not in self._silent:
            for _ in range(TRIES - 1):
                with suppress(*_NO_ANSWER):
                    return ask(url)
            self._silent.add(host)
        with suppress(*_NO_ANSWER):
            response = ask(_first_hosts[host] + url.removeprefix(host))
            if response.ok:
                return response
            response.close()
        # That the first host lacks a file does not show that the file is gone.
        response = ask(url)
        self._silent.discard(host)
        return response


def open_session(stop: threading.Event | None = None) -> HttpSession:
    session = HttpSession(stop or threading.Event())
    session.headers["User-Agent"] = f"torchbisect/{__version__}"
    retry = Retry(
        total=TRIES,
        connect=0,
        other=0,
        read=2,
        backoff_factor=0.2,
        status_forcelist=(429, 500, 502, 503, 504),
    )
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry, pool_maxsize=16))
    return session


def fetch(session: requests.Session, url: str, method: str = "GET", **more: Any) -> requests.Response | None:
    """The response, None if the server does not have it, or `Fault`."""
    for tries_left in reversed(range(TRIES)):
        try:
            response = session.request(method, url, timeout=TIMEOUT, **more)
            if response.status_code in ABSENT:
                return None
            response.raise_for_status()
            return response
        except requests.exceptions.ChunkedEncodingError as error:
            if not tries_left:
                raise unreachable(url, error) from None
        except requests.RequestException as error:
            raise unreachable(url, error) from None
    raise AssertionError("the last try returns or raises")


def unreachable(url: str, error: Exception) -> Fault:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        why = f"it answered {error.response.status_code}"
    elif isinstance(error, requests.exceptions.RetryError):
        why = "it keeps answering with errors"
    elif isinstance(error, requests.exceptions.SSLError):
        why = "its certificate is not trusted"
    elif isinstance(error, requests.exceptions.ChunkedEncodingError):
        why = "its answer was cut short"
    else:
        why = "it did not answer in time" if "timed out" in str(error) else "no connection could be made"
    return Fault(f"The index at {mask(url)} cannot be reached: {why}.")
