"""The pace of requests: how many go at once, and when one is tried again."""

import os
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

from hdmf_zarr.errors import StorageError
from hdmf_zarr.places.file import REMOTE_CONCURRENCY
from hdmf_zarr.places.remote.objects import NO_BUCKET

Result = TypeVar("Result")

RETRIES = 6
FIRST_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 15.0
#: The longest that a server can have us wait.
MAX_WAIT_SECONDS = 300
_MAX_CONNECTIONS = 512
_TRANSIENT_CODES = {"RequestTimeout", "SlowDown", "OperationAborted", "IncompleteBody"}
# The jitter must not draw on, or disturb, the generator that the program has seeded.
_jitter = random.SystemRandom()


class RequestError(StorageError):
    """``status`` is that of the HTTP reply, or 0 where none came."""

    status = 0
    is_transient = False
    #: What ``Retry-After`` said.
    wait_seconds = 0.0

    @property
    def is_refusal(self) -> bool:
        """Which is also how a bucket that may not be listed answers for a missing key."""
        return self.status in (400, 401, 403)

    @classmethod
    def of(cls, message: str, status: int = 0, *, is_transient: bool = False) -> "RequestError":
        error = cls(message)
        error.status, error.is_transient = status, is_transient
        return error

    @classmethod
    def of_reply(cls, status: int, reason: str, body: str) -> "RequestError":
        """Only the code is taken from the body: S3 echoes the key and the token in it."""
        code = (re.findall(r"<Code>([A-Za-z.]{1,60})</Code>", body) or [""])[0]
        words = re.split(r"[^\w' -]", reason)[0][:60]
        cause = f"the server answered {status} {words}".strip() + (f" ({code})" if code else "")
        is_transient = (status >= 500 and status != 501) or status in (408, 429) or code in _TRANSIENT_CODES
        is_bucket_missing = code in ("NoSuchBucket", "ContainerNotFound")  # not to be taken for one missing key
        return cls.of(cause, NO_BUCKET if is_bucket_missing else status, is_transient=is_transient)


def retrying(request: Callable[[], Result], retries: int) -> Result:
    for attempt in range(retries):
        try:
            return request()
        except RequestError as error:
            if not error.is_transient:
                raise
            if (wait := error.wait_seconds) > MAX_WAIT_SECONDS:
                raise RequestError.of(f"{error}, and asks to wait for {wait:.0f} s", error.status) from None
        time.sleep(wait + min(MAX_DELAY_SECONDS, FIRST_DELAY_SECONDS * 2**attempt) * _jitter.uniform(0.5, 1))
    return request()


def most_connections() -> int:
    """Small objects that are needed together go in one wave, as far as the limit on open files allows."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else 0
    return max(REMOTE_CONCURRENCY, min(limit // 4, _MAX_CONNECTIONS))
