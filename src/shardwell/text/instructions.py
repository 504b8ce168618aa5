"""What numba has no words for, as LLVM code that compiles for any processor.

The tests on bytes give an integer with bit `i` set where they hold at `text[at + i]`, for `WIDTH` places.
What they look for must be a constant. Nothing checks bounds: buffers end in `documents.PADDING` spare bytes.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from shardwell.formats.jsonl.vectors import WIDTH

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(ir.IntType(8), WIDTH)
_CASE = 0x20


def _in_ranges(text: Any, constants: Any, ranges: Iterable[tuple[int, int]], ignored: int = 0) -> Any:
    """Where byte after byte lies in range after range, once the bits of `ignored` are set in it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = ir.VectorType(ir.IntType(1), WIDTH)([1] * WIDTH)
        for ahead, (low, high) in enumerate(ranges):
            start = builder.gep(arguments[0], [builder.add(arguments[1], _WORD(ahead))])
            here = builder.load(builder.bitcast(start, _VECTOR.as_pointer()), align=1)
            above = builder.sub(builder.or_(here, _VECTOR([ignored] * WIDTH)), _VECTOR([low] * WIDTH))
            found = builder.and_(found, builder.icmp_unsigned("<=", above, _VECTOR([high - low] * WIDTH)))
        return builder.zext(builder.bitcast(found, ir.IntType(WIDTH)), _WORD)

    return types.int64(text, types.int64, *constants), generate


def _bytes_of(string: Any) -> list[tuple[int, int]]:
    return [(value, value) for value in string.literal_value.encode()]


@intrinsic(prefer_literal=True)
def between(typing: Any, text: Any, at: Any, low: Any, high: Any) -> Any:
    return _in_ranges(text, (low, high), [(low.literal_value, high.literal_value)])


@intrinsic(prefer_literal=True)
def equal(typing: Any, text: Any, at: Any, string: Any) -> Any:
    """Where this string starts."""
    return _in_ranges(text, (string,), _bytes_of(string))


@intrinsic(prefer_literal=True)
def any_case(typing: Any, text: Any, at: Any, string: Any) -> Any:
    """Where this string of lower-case ASCII letters starts, in any case. A space also stands for a zero."""
    return _in_ranges(text, (string,), _bytes_of(string), _CASE)


@intrinsic(prefer_literal=True)
def char(typing: Any, string: Any) -> Any:
    """`ord` of a constant, which numba's own would work out on every call."""
    code = ord(string.literal_value)
    return types.int64(string), lambda *_: _WORD(code)


@intrinsic
def ascii_letters(typing: Any, text: Any, at: Any) -> Any:
    return _in_ranges(text, (), [(ord("a"), ord("z"))], _CASE)


@intrinsic
def eight_bytes(typing: Any, text: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        text, at = arguments
        return builder.load(builder.bitcast(builder.gep(text, [at]), _WORD.as_pointer()), align=1)

    return types.int64(text, types.int64), generate


@intrinsic
def folded_product(typing: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in arguments))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), _WORD)

    return types.int64(types.int64, types.int64), generate


@intrinsic
def bit_count(typing: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, values: builder.ctpop(values[0])


@intrinsic
def prefetch(typing: Any, items: Any, at: Any) -> Any:
    """A hint only, so `at` may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        place, number = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [place, number, number, number])
        address = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), place)
        # For reading, into every level of the cache, of data.
        builder.call(
            builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind),
            [address, *map(number, (0, 3, 1))],
        )

    return types.void(items, types.int64), generate
