"""A limit on a stdio server's lines.

The SDK collects a line of any length, and its only hook before that is the name of an encoding.
"""

import codecs
import logging
from typing import TYPE_CHECKING

from sayso.connectors.declarative.replies import MOST_REPLY_BYTES

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

log = logging.getLogger("sayso")

BOUNDED_UTF8 = "sayso_bounded_utf8"


class _Decoder(codecs.BufferedIncrementalDecoder):
    """What is left of a long line is no JSON. Its call goes unanswered, and the others go on."""

    _length = 0  # of the line so far

    def _buffer_decode(self, data: "ReadableBuffer", errors: str, final: bool) -> tuple[str, int]:
        return codecs.utf_8_decode(data, errors, final)

    def decode(self, data: "ReadableBuffer", final: bool = False) -> str:
        first, *others = bytes(data).split(b"\n")
        kept = [self._within_limit(first)]
        for part in others:
            self._length = 0
            kept.append(self._within_limit(part))
        return super().decode(b"\n".join(kept), final)

    def _within_limit(self, part: bytes) -> bytes:
        room = MOST_REPLY_BYTES - self._length
        self._length += len(part)
        if 0 <= room < len(part):
            log.warning("A server's message is over %d bytes, and is dropped.", MOST_REPLY_BYTES)
        return part[: max(room, 0)]


_CODEC = codecs.CodecInfo(
    codecs.utf_8_encode, codecs.getdecoder("utf-8"), incrementaldecoder=_Decoder, name=BOUNDED_UTF8
)
codecs.register({BOUNDED_UTF8: _CODEC}.get)
