"""Tests on many bytes at once, as LLVM vector code that compiles for any processor.

Each gives an integer with bit `i` set where the test holds for `text[at + i]`. Nothing checks bounds:
buffers end in `blocks.PADDING` spare bytes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WIDTH = 32
_VECTOR = ir.VectorType(ir.IntType(8), WIDTH)


class _Bytes:
    """The bytes at one place in a buffer, while code is generated."""

    def __init__(self, builder: Any, text: Any, at: Any, back: int = 0) -> None:
        self._builder = builder
        start = builder.gep(text, [builder.sub(at, at.type(back))])
        self.vector = builder.load(builder.bitcast(start, _VECTOR.as_pointer()), align=1)

    def test(self, comparison: str, byte: int) -> Any:
        return self._builder.icmp_unsigned(comparison, self.vector, _VECTOR([byte] * WIDTH))


def _bits(test: Callable[[Any, Any, Any], Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        bits = builder.bitcast(test(builder, *arguments), ir.IntType(WIDTH))
        return builder.zext(bits, ir.IntType(64))

    return intrinsic(lambda typing, text, at: (types.int64(text, types.int64), generate))


@_bits
def line_feeds(builder: Any, text: Any, at: Any) -> Any:
    return _Bytes(builder, text, at).test("==", ord("\n"))


@_bits
def string_stops(builder: Any, text: Any, at: Any) -> Any:
    """Quotes, backslashes and control characters: all that is not itself inside a JSON string."""
    here = _Bytes(builder, text, at)
    return builder.or_(builder.or_(here.test("==", ord('"')), here.test("==", ord("\\"))), here.test("<", 32))


@_bits
def utf8_errors(builder: Any, text: Any, at: Any) -> Any:
    """Bytes that cannot follow the three before them, which must be readable too."""
    here, one, two, three = (_Bytes(builder, text, at, back) for back in range(4))
    continues = builder.and_(here.test(">=", 0x80), here.test("<", 0xC0))
    must_continue = builder.or_(
        builder.or_(one.test(">=", 0xC0), two.test(">=", 0xE0)), three.test(">=", 0xF0)
    )
    errors = builder.or_(builder.xor(continues, must_continue), here.test(">", 0xF4))
    for first, second in (
        (here.test(">=", 0xC0), here.test("<", 0xC2)),  # Longer than it need be,
        (one.test("==", 0xE0), here.test("<", 0xA0)),
        (one.test("==", 0xF0), here.test("<", 0x90)),
        (one.test("==", 0xED), here.test(">", 0x9F)),  # a surrogate,
        (one.test("==", 0xF4), here.test(">", 0x8F)),  # or past U+10FFFF.
    ):
        errors = builder.or_(errors, builder.and_(first, second))
    return errors


@intrinsic
def copy_vector(typing: Any, text: Any, at: Any, out: Any, to: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        text, at, out, to = arguments
        target = builder.bitcast(builder.gep(out, [to]), _VECTOR.as_pointer())
        builder.store(_Bytes(builder, text, at).vector, target, align=1)

    return types.void(text, types.int64, out, types.int64), generate


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), generate


@intrinsic
def pointer(typing: Any, array: Any) -> Any:
    """An array's memory. Indexing it skips the test for a negative index, which costs on every byte."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), generate
