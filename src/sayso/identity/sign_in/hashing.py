"""Argon2, on threads of its own, so that a flood of sign-ins delays no write."""

import asyncio
import threading
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError

from sayso.db.base import T
from sayso.values.errors import Unavailable

_HASHER = PasswordHasher()  # each hash takes 64 MiB
_THREADS = ThreadPoolExecutor(2, "sayso-password")
_PLACES = threading.BoundedSemaphore(32)  # for hashes that are running or waiting


async def hashed(password: str) -> str:
    return await _in_turn(lambda: _HASHER.hash(_normal(password)))


async def matches(stored: str | None, password: str) -> bool:
    """It does the same work when nothing is stored, so its time tells nothing about a name."""

    def work() -> bool:
        if stored is None:
            _HASHER.hash(_normal(password))
            return False
        try:
            return _HASHER.verify(stored, _normal(password))
        except VerificationError:
            return False

    return await _in_turn(work)


def _normal(password: str) -> str:
    # A phone and a laptop may spell the same accent differently.
    return unicodedata.normalize("NFKC", password)


async def _in_turn(work: Callable[[], T]) -> T:
    if not _PLACES.acquire(blocking=False):
        raise Unavailable("Many people are signing in just now. Try again in a moment.")
    job = _THREADS.submit(work)
    job.add_done_callback(lambda _: _PLACES.release())
    return await asyncio.wrap_future(job)
