"""The compiled reader of ordinary lines. It stops at any other, for `lines.parse_line` to judge."""

from __future__ import annotations

import numpy as np
from numba import njit
from numpy.typing import NDArray

from shardwell.datasets.criteo.fields import NUMBERS

# Unsigned throughout: numba tests every signed index for being negative.
u64 = np.uint64
_0, _1, _8, _10 = u64(0), u64(1), u64(8), u64(10)
_EACH = 0x0101010101010101
_ONES, _SIXES, _LOW, _ZEROS = u64(_EACH), u64(_EACH * 6), u64(_EACH * 15), u64(_EACH * ord("0"))
_LF, _CR, _QUOTE, _MINUS, _POINT, _ZERO = (u64(byte) for byte in b'\n\r"-.0')
_EXACT_DIGITS = u64(15)
"""Up to here the digits and their power of ten are exact doubles, so one division rounds as `float` does."""


def eight_bytes(text: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """The eight bytes from each position on, without a copy."""
    return np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))


@njit(nogil=True, cache=True, error_model="numpy")
def scan(
    text: NDArray[np.uint8],
    octets: NDArray[np.uint64],
    start: int,
    end: int,
    separator: int,
    roles: NDArray[np.int64],
    row: int,
    numbers: NDArray[np.float64],
    cells: NDArray[np.uint32],
    is_word: NDArray[np.uint32],
) -> tuple[int, int, int]:
    """Fill rows from `row` on, as `chunks.Chunk` describes them, until `end` or an unusual line.

    Returns where that line starts and stops, and the next free row.
    """
    at, mark, last = u64(start), u64(separator), roles.size - 1
    while at < u64(end):
        start, slot, words, filled, good = np.int64(at), u64(row), 0, False, True
        for place in range(roles.size):
            role = roles[place]
            quoted = u64(text[at] == _QUOTE)
            at += quoted
            first = at
            if role >= NUMBERS:
                octet = octets[at]
                nibbles = ((octet & _LOW) + ((octet >> u64(6)) & _ONES) * u64(9)) & _LOW
                # They are eight lower-case hex digits if spelling their value gives them back.
                is_hex = nibbles + _ZEROS + (((nibbles + _SIXES) >> u64(4)) & _ONES) * u64(39) == octet
                value = ((nibbles << u64(4)) | (nibbles >> _8)) & u64(0x00FF00FF00FF00FF)
                value = ((value << _8) | (value >> u64(16))) & u64(0x0000FFFF0000FFFF)
                value = (value << u64(16)) | (value >> u64(32))
                cells[u64(role - NUMBERS), slot] = value if is_hex else _0
                words |= np.int64(not is_hex) << (role - NUMBERS)
                at += _8 if is_hex else _0
            else:
                negative = u64(text[at] == _MINUS)
                at += negative
                digits, scale, point = _0, 1.0, _0
                while u64(text[at]) - _ZERO < _10:
                    digits = digits * _10 + (u64(text[at]) - _ZERO)
                    at += _1
                if text[at] == _POINT:
                    at += _1
                    point = _1
                    while u64(text[at]) - _ZERO < _10:
                        digits = digits * _10 + (u64(text[at]) - _ZERO)
                        scale *= 10.0
                        at += _1
                count = at - first - negative - point
                if count > _EXACT_DIGITS or (count == _0) & ((at > first) | (role == 0)):
                    good = False
                    break
                number = np.float64(np.int64(digits)) / (-scale if negative else scale)
                if role >= 0:
                    numbers[u64(role), slot] = number if count else np.nan
            filled |= at > first
            if quoted and text[at] != _QUOTE:
                good = False
                break
            at += quoted
            if (text[at] != mark) if place < last else (text[at] != _LF and text[at] != _CR):
                good = False
                break
            at += _1
        if not (good and filled):
            at = u64(start)
            while text[at] != _LF and text[at] != _CR:
                at += _1
            return start, np.int64(at), row
        at += u64(text[at - _1] == _CR and text[at] == _LF)
        is_word[slot] = words
        row += 1
    return end, end, row
