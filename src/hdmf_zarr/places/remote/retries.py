"""Trying a request again, with back-off."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from hdmf_zarr.errors import StorageError

Result = TypeVar("Result")

RETRIES = 6
FIRST_DELAY_SECONDS = 0.1
MAX_DELAY_SECONDS = 15.0
# The jitter must not draw on, or disturb, the generator that the program has seeded.
_jitter = random.SystemRandom()


class RequestError(StorageError):
    """``status`` is that of the HTTP reply, or 0 where none came."""

    status = 0
    is_transient = False

    @property
    def is_refusal(self) -> bool:
        """Which is also how a bucket that may not be listed answers for a missing key."""
        return self.status in (400, 401, 403)

    @classmethod
    def of(cls, message: str, status: int = 0, *, is_transient: bool = False) -> "RequestError":
        error = cls(message)
        error.status, error.is_transient = status, is_transient
        return error


def retrying(request: Callable[[], Result], retries: int) -> Result:
    for attempt in range(retries):
        try:
            return request()
        except RequestError as error:
            if not error.is_transient:
                raise
        time.sleep(min(MAX_DELAY_SECONDS, FIRST_DELAY_SECONDS * 2**attempt) * _jitter.uniform(0.5, 1))
    return request()
