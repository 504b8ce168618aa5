"""IP addresses and phone numbers. Each function gives the end of one that starts at `at`, or else `at`."""

from __future__ import annotations

import numpy as np

from shardwell.formats.compiled import inlined
from shardwell.formats.instructions import bit_count, char
from shardwell.formats.vectors import any_case, between, equal
from shardwell.text.scanning import Pointer, byte, is_ascii_letter, is_digit, pack

# A number right after one of these is no one's.
_IMPERSONAL = pack(
    ("v", "ver", "version", "versions", "release", "build", "firmware", "revision", "section", "isbn", "doi")
)
# Within three words after one of these, even 1.2.3.4 is an address.
_NETWORK = pack(("ip", "ips", "address", "host", "server", "dns", "ping", "http", "https"))
_CUE_BYTES = 32

PHONE_SHAPES = (
    # North America
    *("1_###_###_####", "1_(###) ###_####", "###_###_####", "(###)_###_####", "(###)###_####"),
    # Britain, France, Australia, Japan and others, with the 0 that is dialled at home
    *("0## #### ####", "0### ### ####", "0#### ######", "0#### ### ###", "0### ### ###", "0#_##_##_##_##"),
    *("0# #### ####", "(0#) #### ####", "(0##) #### ####", "0#-####-####", "0##-####-####"),
)
"""`#` is a digit, and `_` a space, dot or hyphen."""
_SHAPES = np.array(PHONE_SHAPES, "S16").view(np.uint8).reshape(-1, 16)
_SIZES = np.array([len(shape) for shape in PHONE_SHAPES])
_DIGITS = np.array([sum(1 << at for at, c in enumerate(shape) if c in "#01") for shape in PHONE_SHAPES])
_FEWEST_DIGITS = int(np.bitwise_count(_DIGITS).min())


@inlined
def _peek(text: Pointer, start: int, at: int, stop: int) -> int:
    return byte(text, at) if start <= at < stop else 0


@inlined
def _is_wordlike(code: int) -> bool:
    return is_digit(code) or is_ascii_letter(code)


@inlined
def _is_separator(code: int) -> bool:
    return bool(code == char(" ") or code == char(".") or code == char("-"))


@inlined
def _cue(text: Pointer, start: int, at: int) -> int:
    """What the words before a number say: -1 that it is impersonal, 1 that it is an address, or 0."""
    start, words, word = max(start, at - _CUE_BYTES), 0, 0
    while words < 3 and at >= start:
        at -= 1
        code = byte(text, at) if at >= start else 0
        if is_ascii_letter(code):
            word = -1 if word >> 56 else word << 8 | code | 0x20
        elif is_digit(code):
            return (
                -1 if words == 0 and at - 6 >= start and any_case(text, at - 6, "isbn") & 1 else 0
            )  # ISBN-10
        elif word:
            for index in range(len(_IMPERSONAL)):
                if words == 0 and _IMPERSONAL[index] == word:
                    return -1
            for index in range(len(_NETWORK)):
                if _NETWORK[index] == word:
                    return 1
            words, word = words + 1, 0
    return 0


@inlined
def ip_end(text: Pointer, start: int, at: int, stop: int) -> int:
    last, earlier = _peek(text, start, at - 1, stop), _peek(text, start, at - 2, stop)
    if _is_wordlike(last) or (last == char(".") and _is_wordlike(earlier)):
        return at
    if text[at + 4] == char(":"):
        end = _ipv6_end(text, at, stop)
    elif (last == char("-") and is_ascii_letter(earlier)) or (last == char("=") and 0x3C <= earlier <= 0x3E):
        return at  # package-1.2.30.4, package>=1.2.30.4
    else:
        end = _ipv4_end(text, start, at, stop)
    following = _peek(text, start, end, stop)
    goes_on = _is_wordlike(following) or (
        following == char(".") and is_digit(_peek(text, start, end + 1, stop))
    )
    return at if goes_on else end


@inlined
def _ipv4_end(text: Pointer, start: int, at: int, stop: int) -> int:
    end, address = at, 0
    for part in range(4):
        if part:
            if _peek(text, start, end, stop) != char("."):
                return at
            end += 1
        first, number = end, 0
        while end - first < 3 and is_digit(_peek(text, start, end, stop)):
            number, end = 10 * number + byte(text, end) - char("0"), end + 1
        if end == first or number > 255 or (end - first > 1 and text[first] == char("0")):
            return at
        address = address << 8 | number
    network = address >> 24
    if network == 0 or network == 127 or network >= 224 or address & 255 == 0:  # Not one machine's.
        return at
    has_port = _peek(text, start, end, stop) == char(":") and is_digit(_peek(text, start, end + 1, stop))
    needs_a_cue = _looks_like_a_version(address) and not has_port
    return end if _cue(text, start, at) >= needs_a_cue else at


@inlined
def _looks_like_a_version(address: int) -> bool:
    """As 2.6.32.27 does, and one address in a thousand. Not so the private 10.0.1.2, or 8.8.4.4."""
    major, minor, patch, build = address >> 24, address >> 16 & 255, address >> 8 & 255, address & 255
    return major < 20 and major != 10 and minor < 20 and patch < 40 and (major != minor or patch != build)


@inlined
def _ipv6_end(text: Pointer, at: int, stop: int) -> int:
    is_unicast = between(text, at, 0x32, 0x33) | any_case(text, at, "fd") | any_case(text, at, "fe80")
    end, groups, gaps = at, 0, 0
    while is_unicast & 1 and groups < 8:
        first = after = end
        if groups:
            if _peek(text, at, end, stop) != char(":"):
                break
            first = after = end + 1 + (equal(text, end, "::") & 1)
        while after - first < 4 and after < stop and _is_hexadecimal(byte(text, after)):
            after += 1
        if after - first < (1 if groups else 4):
            break
        end, groups, gaps = after, groups + 1, gaps + (first - end == 2)
    is_whole = groups == 8 if gaps == 0 else gaps == 1 and groups < 8
    return end if is_whole else at


@inlined
def _is_hexadecimal(code: int) -> bool:
    return bool(is_digit(code) or char("a") <= code | 0x20 <= char("f"))


@inlined
def phone_end(text: Pointer, start: int, at: int, stop: int) -> int:
    last, earlier = _peek(text, start, at - 1, stop), _peek(text, start, at - 2, stop)
    if _is_wordlike(last) or (is_digit(earlier) and char(",") <= last <= char("/")):
        return at
    if text[at] == char("+"):
        return _international_end(text, at, stop)
    digits = between(text, at, 0x30, 0x39)
    if bit_count(digits & 0xFFFF) < _FEWEST_DIGITS:
        return at
    for shape in range(len(_SIZES)):
        end = at + _SIZES[shape]
        if digits & (1 << _SIZES[shape]) - 1 != _DIGITS[shape] or end > stop:
            continue
        fits, only_spaces = True, True
        for index in range(end - at):
            wanted, code = _SHAPES[shape, index], byte(text, at + index)
            fits &= code == wanted or wanted == char("#") or (wanted == char("_") and _is_separator(code))
            only_spaces &= is_digit(code) or code == char(" ")
        following, goes_on = _peek(text, start, end, stop), is_digit(_peek(text, start, end + 1, stop))
        if not fits or is_digit(following) or (goes_on and char("-") <= following <= char("/")):
            continue
        in_a_table = (last == char(" ") and is_digit(earlier)) or (following == char(" ") and goes_on)
        return at if (only_spaces and in_a_table) or _cue(text, start, at) < 0 else end
    return at


@inlined
def _international_end(text: Pointer, at: int, stop: int) -> int:
    """A plus and 9 to 15 digits, which are not a decimal fraction."""
    end, here, digits, gaps, dots = at, at + 1, 0, 0, 0
    while digits < 15 and is_digit(_peek(text, at, here, stop)) and text[at + 1] != char("0"):
        digits, here = digits + 1, here + 1
        code = _peek(text, at, here, stop)
        if is_digit(code):
            continue
        if digits >= 9 and not gaps == dots == 1:
            end = here
        gaps, dots = gaps + 1, dots + (code == char("."))
        if (equal(text, here, " (") | equal(text, here, ") ") | equal(text, here, ")-")) & 1:
            here += 2
        elif _is_separator(code) or code == char("(") or code == char(")"):
            here += 1
    return end
