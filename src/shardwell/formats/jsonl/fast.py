"""Whole columns from spans, without a Python object for each value.

Every builder also says which rows it doubts. Their values mean nothing: the careful path reads those
lines again, and keeps, repairs or rejects them.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from shardwell.formats.jsonl import scan
from shardwell.formats.jsonl.picks import Pick
from shardwell.formats.jsonl.scan import LIST, NULL, OBJECT, Keys, Mask, Offsets, Spans, Text
from shardwell.formats.jsonl.values import Misfit, converter, is_list
from shardwell.model.columns import is_json

Column = tuple[pa.Array, Mask]

_SCORE = pa.field("score", pa.float64())
_TRUE, _FALSE, _MINUS, _NINE = b"tf-9"


class BlockParser:
    def __init__(self, picks: Sequence[Pick]) -> None:
        self._picks = picks
        self._keys = Keys(pick.path for pick in picks)
        self._by_score: dict[str | None, list[int]] = {}
        for place, pick in enumerate(picks):
            self._by_score.setdefault(pick.score, []).append(place)

    def parse(self, text: Text, start: int, size: int, most: int) -> tuple[Spans, Mask, list[pa.Array]]:
        """The next lines, which of them it vouches for, and the columns of those."""
        lines, garbled = scan.lines(text, start, size, most)
        sure = ~garbled
        spans, sure[~garbled] = scan.members(text, lines[sure], self._keys)
        built: dict[int, Column] = {}
        for how, places in self._by_score.items():
            found = spans[[self._keys.slots[self._picks[place].path] for place in places]]
            if how is None:
                built |= {
                    at: _column(text, each, self._picks[at].field)
                    for at, each in zip(places, found, strict=True)
                }
            else:
                built |= zip(places, _score_columns(text, found, how), strict=True)
        columns = [built[place][0] for place in range(len(built))]
        doubted = np.logical_or.reduce([doubts for _, doubts in built.values()])
        if doubted.any():
            sure[np.flatnonzero(sure)[doubted]] = False
            columns = [array.filter(~doubted) for array in columns]
        return lines, sure, columns


def _column(text: Text, spans: Spans, field: pa.Field) -> Column:
    first, kind = scan.first_bytes(text, spans), field.type
    valid = first != NULL
    built: Column | None = None
    if is_json(field):
        built = scan.strings(text, spans, valid, unquote=False), np.zeros(len(spans), bool)
    elif pa.types.is_string(kind) or pa.types.is_large_string(kind):
        array = scan.strings(text, spans, valid, unquote=True)
        built = array if array.type == kind else array.cast(kind), (first == LIST) | (first == OBJECT)
    elif pa.types.is_integer(kind) or kind in (pa.float64(), pa.float32()):
        built = _numbers(text, spans, first, kind)
    elif pa.types.is_boolean(kind) and np.isin(first, (_TRUE, _FALSE, NULL)).all():
        built = pa.array(first == _TRUE, mask=~valid), np.zeros(len(spans), bool)
    elif is_list(kind):
        built = _lists(text, spans, first, kind)
    elif pa.types.is_struct(kind):
        built = _structs(text, spans, first, kind)
    array, doubted = built or _one_by_one(text, spans, field)
    return array, doubted if field.nullable else doubted | ~valid


def _one_by_one(text: Text, spans: Spans, field: pa.Field) -> Column:
    """For times, and for a column with unusual values, such as numbers in quotes."""
    convert, memory = converter(field, field.name), text.data
    values, doubted = [], np.zeros(len(spans), bool)
    for index, (start, end) in enumerate(spans.tolist()):
        try:
            values.append(convert(bytes(memory[start:end]) or b"null"))
        except Misfit:
            values.append(None)
            doubted[index] = True
    return pa.array(values, field.type), doubted


def _numbers(text: Text, spans: Spans, first: Text, kind: pa.DataType) -> Column | None:
    numeric = (first >= _MINUS) & (first <= _NINE)
    if not (numeric | (first == NULL)).all():
        return None
    digits = scan.strings(text, spans, numeric, unquote=False)
    try:
        if pa.types.is_integer(kind):
            return digits.cast(kind), np.zeros(len(spans), bool)
        # Arrow rounds correctly, as Python does. A float32 goes through float64 on both paths.
        array = digits.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    array = array if array.type == kind else array.cast(kind)
    return array, np.isinf(array.to_numpy(zero_copy_only=False))


def _lists(text: Text, spans: Spans, first: Text, kind: pa.DataType) -> Column | None:
    offsets, items = scan.items(text, spans)
    values, doubted_items = _column(text, items, kind.value_field)
    doubted = ((first != LIST) & (first != NULL)) | _any(doubted_items, offsets)
    if pa.types.is_fixed_size_list(kind):
        whole = (first == LIST).all() and (np.diff(offsets) == kind.list_size).all()
        return (
            (pa.Array.from_buffers(kind, len(spans), [None], children=[values]), doubted) if whole else None
        )
    width = np.int64 if pa.types.is_large_list(kind) else np.int32
    buffers = [
        pa.py_buffer(np.packbits(first == LIST, bitorder="little")),
        pa.py_buffer(offsets.astype(width)),
    ]
    return pa.Array.from_buffers(kind, len(spans), buffers, children=[values]), doubted


def _structs(text: Text, spans: Spans, first: Text, kind: pa.DataType) -> Column | None:
    if not kind.num_fields or not (first == OBJECT).all():
        return None
    keys = Keys((part.name,) for part in kind)
    found, sound = scan.members(text, spans, keys)
    if not sound.all():
        return None
    parts = [_column(text, found[keys.slots[(part.name,)]], part) for part in kind]
    array = pa.Array.from_buffers(kind, len(spans), [None], children=[values for values, _ in parts])
    return array, np.logical_or.reduce([doubted for _, doubted in parts])


def _score_columns(text: Text, spans: Spans, how: str) -> list[Column]:
    """Dozens of columns in one pass, line by line: a pass for each would miss the cache on every value."""
    width = len(spans)
    scores, doubted = _scores(text, np.ascontiguousarray(spans.swapaxes(0, 1)).reshape(-1, 2), how)
    rows = len(scores) // width
    scores = scores.take(np.arange(len(scores)).reshape(rows, width).T.ravel())
    return [(scores.slice(column * rows, rows), doubted[column::width]) for column in range(width)]


def _scores(text: Text, spans: Spans, how: str) -> Column:
    first = scan.first_bytes(text, spans)
    offsets, numbers, misshapen = scan.scores(text, spans)
    scores, misfits = _column(text, numbers, _SCORE)
    counts = np.diff(offsets)
    doubted = ((first != LIST) & (first != NULL)) | misshapen | _any(misfits, offsets)
    if how == "first":
        return scores if (counts == 1).all() else scores.take(
            pa.array(offsets[:-1], mask=counts == 0)
        ), doubted
    # bincount adds from left to right, as the careful path does, and a null makes its total NaN.
    rows = np.repeat(np.arange(len(spans)), counts)
    totals = np.bincount(rows, scores.to_numpy(zero_copy_only=False), len(spans))
    return pa.array(totals, pa.float64(), mask=np.isnan(totals) | (first == NULL)), doubted


def _any(items: Mask, offsets: Offsets) -> Mask:
    """For each list, whether any of its items is marked."""
    marked = np.zeros(len(offsets) - 1, bool)
    if items.any():
        marked[np.searchsorted(offsets, np.flatnonzero(items), "right") - 1] = True
    return marked
