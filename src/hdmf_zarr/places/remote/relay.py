"""Requests from a forked process.

obstore's threads do not survive a fork, and a child that calls it hangs and can hang its parent too. So a child of
a process that has loaded it, such as a data loader's worker, has a fresh interpreter make the requests.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from hdmf_zarr.places.remote.options import Connection
from hdmf_zarr.places.remote.retries import RequestError
from hdmf_zarr.places.remote.transport import transport_for
from hdmf_zarr.runtime.forks import on_fork

_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from hdmf_zarr.places.remote.relay import serve; serve()"
_THREADS = 64


class _Relay:
    def __init__(self) -> None:
        process: Any = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *sys.path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._process = process
        self._waiting: dict[int, Future[Any]] = {}
        self._numbers, self._lock = itertools.count(), threading.Lock()
        self.is_alive = True
        # Its own reader, which nothing else locks when this process ends or forks.
        replies = os.fdopen(os.dup(self._process.stdout.fileno()), "rb")
        threading.Thread(target=self._receive, args=(replies,), name="hdmf-zarr-relay", daemon=True).start()

    def call(self, *request: Any) -> Any:
        reply: Future[Any] = Future()
        with self._lock:
            if not self.is_alive:
                raise _ended()
            self._waiting[number := next(self._numbers)] = reply
            with suppress(BrokenPipeError):
                _send(self._process.stdin, (number, *request))
        return reply.result()

    def _receive(self, replies: Any) -> None:
        for number, result, error in _messages(replies):
            reply = self._waiting.pop(number)
            reply.set_result(result) if error is None else reply.set_exception(error)
        with self._lock:
            self.is_alive = False
        for reply in self._waiting.values():
            reply.set_exception(_ended())


def _ended() -> RequestError:
    return RequestError.of("the process that makes requests for this forked one has ended", is_transient=True)


def _send(stream: Any, message: Any) -> None:
    stream.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    stream.flush()


def _messages(stream: Any) -> Iterator[Any]:
    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            yield pickle.load(stream)


def serve() -> None:
    """Answer requests until the other process is gone."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    replies, lock, pool = sys.stdout.buffer, threading.Lock(), ThreadPoolExecutor(_THREADS)
    sys.stdout = sys.stderr

    def answer(number: int, connection: Connection, *request: Any) -> None:
        result = error = None
        try:
            result = transport_for(connection).call(*request)
        except RequestError as failure:
            error = failure
        except BaseException as failure:
            error = RequestError.of(type(failure).__name__)
        with lock:
            _send(replies, (number, result, error))

    for message in _messages(sys.stdin.buffer):
        pool.submit(answer, *message)
    os._exit(0)


class _ThisProcess:
    needs_relay = False
    relay: _Relay | None = None
    lock = threading.Lock()


def is_needed() -> bool:
    return _ThisProcess.needs_relay


def call(connection: Connection, name: str, *arguments: Any) -> Any:
    with _ThisProcess.lock:
        if _ThisProcess.relay is None or not _ThisProcess.relay.is_alive:
            _ThisProcess.relay = _Relay()
        relay = _ThisProcess.relay
    return relay.call(connection, name, *arguments)


def _after_fork() -> None:
    _ThisProcess.needs_relay, _ThisProcess.relay, _ThisProcess.lock = "obstore" in sys.modules, None, threading.Lock()


on_fork(_after_fork)
