"""Masks e-mail addresses, IP addresses and phone numbers."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from shardwell.formats.compiled import inlined, kernel
from shardwell.formats.instructions import char, lowest_bit, pointer
from shardwell.formats.vectors import WIDTH, any_case, between, copy_vector, equal
from shardwell.text.characters import LOWER, UPPER, kinds
from shardwell.text.documents import Bytes, Documents, Numbers, room
from shardwell.text.numbers import ip_end, phone_end
from shardwell.text.scanning import Pointer, before, character, is_digit, previous

_KINDS = ("email", "ip", "phone")
_EMAIL, _IP = 0, 1


def masked(texts: Documents, kind: str, mask: str) -> tuple[Documents, int]:
    """The documents end to end, with `mask` in the place of each find, and the number of those."""
    # The shortest find, a@b.cc, has six bytes.
    text, offsets = room(texts.sizes.sum() * max(len(mask), 6) // 6), np.zeros(len(texts) + 1, np.int64)
    spelled = np.frombuffer(mask.encode(), np.uint8)
    found = _mask(texts.text, texts.starts, texts.stops, kinds(), _KINDS.index(kind), spelled, text, offsets)
    text.flags.writeable = False
    return Documents(text, offsets[:-1], offsets[1:]), found


@kernel
def _mask(
    buffer: Bytes,
    starts: Numbers,
    stops: Numbers,
    kinds: NDArray[np.int16],
    kind: int,
    mask: Bytes,
    target: Bytes,
    offsets: Numbers,
) -> int:
    text, table, out, found = pointer(buffer), pointer(kinds), pointer(target), 0
    for row in range(len(starts)):
        start, stop, to = starts[row], stops[row], offsets[row]
        done = start
        for base in range(start, stop, WIDTH):
            hints = _hints(text, base, kind) & before(stop, base)
            while hints:
                first = end = base + lowest_bit(hints)
                hints &= hints - 1
                if first < done:
                    continue
                if kind == _EMAIL:
                    first, end = _email(text, table, done, first, stop)
                else:
                    end = (
                        ip_end(text, start, first, stop)
                        if kind == _IP
                        else phone_end(text, start, first, stop)
                    )
                if end > first:
                    to = _copy(text, done, first, out, to)
                    for index in range(len(mask)):
                        out[to + index] = mask[index]
                    to, done, found = to + len(mask), end, found + 1
        offsets[row + 1] = _copy(text, done, stop, out, to)
    return found


@inlined
def _hints(text: Pointer, at: int, kind: int) -> int:
    """Where a find may start or, for an e-mail address, have its @."""
    digits: int = between(text, at, 0x30, 0x39)
    hints: int = digits & ~(digits << 1)
    if kind == _EMAIL:
        hints = equal(text, at, "@") & ~equal(text, at + 1, "@")
    elif kind == _IP:
        dotted = equal(text, at + 1, ".") | equal(text, at + 2, ".") | equal(text, at + 3, ".")
        six = (hints | any_case(text, at, "fd") | any_case(text, at, "fe")) & equal(text, at + 4, ":")
        hints = hints & dotted | six
    else:
        hints &= between(text, at + 1, 0x30, 0x39) | between(text, at + 3, 0x30, 0x39)  # 55, or 1 (5 and 1-55
        hints |= (equal(text, at, "+") | equal(text, at, "(")) & between(text, at + 1, 0x30, 0x39)
    return hints


@inlined
def _copy(text: Pointer, start: int, stop: int, out: Pointer, to: int) -> int:
    for at in range(start, stop, WIDTH):
        copy_vector(text, at, out, to + at - start)
    return to + stop - start


@inlined
def _has_case(table: Pointer, code: int) -> bool:
    """Other letters end an address, since Chinese and Japanese put no space around one."""
    case = table[code] & (LOWER | UPPER)
    return case in (LOWER, UPPER)


@inlined
def _email(text: Pointer, table: Pointer, start: int, sign: int, stop: int) -> tuple[int, int]:
    first = at = sign
    while at > start:
        code, at = previous(text, start, at)
        if _has_case(table, code) or is_digit(code):
            first = at
        elif code not in (char("."), char("_"), char("%"), char("+"), char("-"), char("'")):
            break
    is_image = is_digit(character(text, sign + 1)[0]) and equal(text, sign + 2, "x.") & 1  # logo@2x.png
    if first == sign or is_image:
        return sign, sign

    end, dotted, size, letters, at = first, False, 0, 0, sign + 1
    while True:
        code, after = character(text, at) if at < stop else (0, at)
        if _has_case(table, code):
            letters += 1
        elif not is_digit(code):
            if dotted and letters == size >= 2:
                end = at
            if code == char(".") and size:
                dotted, size, letters = True, -1, 0
            elif code != char("-"):
                return first, end
        size, at = size + 1, after
