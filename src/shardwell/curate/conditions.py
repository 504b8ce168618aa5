"""Checking an expression against a schema, and turning it into a function of a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from shardwell.curate import kernels
from shardwell.curate.columns import no_such_column
from shardwell.curate.kernels import Value
from shardwell.curate.syntax import Mistake, Node, spell
from shardwell.model.text import one_line

Condition = Callable[[pa.RecordBatch], Value]

NUMBER, TEXT, BOOLEAN, TIME, LIST, BYTES = "a number", "text", "a condition", "a time", "a list", "bytes"

_KINDS = {
    NUMBER: (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    TEXT: (pa.types.is_string, pa.types.is_large_string),
    BOOLEAN: (pa.types.is_boolean,),
    TIME: (pa.types.is_timestamp, pa.types.is_date),
    LIST: (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list),
    BYTES: (pa.types.is_binary, pa.types.is_large_binary),
}
_LITERALS = {bool: BOOLEAN, int: NUMBER, float: NUMBER, str: TEXT}
_LENGTHS = {TEXT: pc.utf8_length, LIST: pc.list_value_length, BYTES: pc.binary_length}
_UNARY = {
    "abs": (NUMBER, pc.abs_checked),
    "lower": (TEXT, pc.utf8_lower),
    "upper": (TEXT, pc.utf8_upper),
    "trim": (TEXT, pc.utf8_trim_whitespace),
}
_SEARCHES = {
    "contains": pc.match_substring,
    "starts_with": pc.starts_with,
    "ends_with": pc.ends_with,
    "matches": pc.match_substring_regex,
}
_PATTERNS = {"like": pc.match_like, "ilike": partial(pc.match_like, ignore_case=True)}
FUNCTIONS = sorted([*_UNARY, *_SEARCHES, "coalesce", "length"])


@dataclass(frozen=True)
class _Term:
    node: Node
    kind: str
    run: Callable[[pa.RecordBatch], Value]


def condition(node: Node, schema: pa.Schema) -> Condition:
    """Gives true, false or null for each row. Raises `Mistake`."""
    term = _term(node, schema)
    _require(term, BOOLEAN)
    _require_column(node)
    return term.run


def _term(node: Node, schema: pa.Schema) -> _Term:
    if node.kind == "literal":
        return _constant(node, _LITERALS[type(node.value)], node.value)
    if node.kind == "column":
        return _column(node, schema)
    if node.kind == "call" and node.value not in FUNCTIONS:
        raise Mistake(f"There is no function {node.value}. There are {', '.join(FUNCTIONS)}.", node.at)
    args = [_term(arg, schema) for arg in node.args]
    match node.kind:
        case "and" | "or":
            join = pc.and_kleene if node.kind == "and" else pc.or_kleene
            return _applied(node, BOOLEAN, lambda *values: reduce(join, values), _all(args, BOOLEAN))
        case "not":
            return _applied(node, BOOLEAN, pc.invert, _all(args, BOOLEAN))
        case "negate":
            return _applied(node, NUMBER, partial(kernels.arithmetic, "-", pa.scalar(0)), _all(args, NUMBER))
        case "+" | "-" | "*" | "/" | "%":
            return _applied(node, NUMBER, partial(kernels.arithmetic, node.kind), _all(args, NUMBER))
        case "call":
            return _call(node, args)
    _require_column(node)
    return _test(node, args)


def _test(node: Node, args: list[_Term]) -> _Term:
    match node.kind:
        case "compare":
            return _applied(node, BOOLEAN, partial(_chain, node.value), _comparable(args))
        case "between":
            subject, low, high = _comparable(args)
            return _applied(node, BOOLEAN, partial(_chain, ("<=", "<=")), [low, subject, high])
        case "in":
            subject, *items = _comparable(args)
            among = kernels.membership([_literal(item) for item in items])
            return _applied(node, BOOLEAN, among, [subject])
        case "is" if node.value == "null":
            return _applied(node, BOOLEAN, pc.is_null, args)
        case "is":
            wanted = node.value == "true"
            return _applied(
                node, BOOLEAN, lambda v: pc.equal(v, wanted).fill_null(False), _all(args, BOOLEAN)
            )
    return _search(node, _PATTERNS[node.kind], args)


def _call(node: Node, args: list[_Term]) -> _Term:
    name = node.value
    if name == "coalesce":
        args = _comparable(args)
        return _applied(node, args[0].kind, kernels.coalesce, args)
    if len(args) != (2 if name in _SEARCHES else 1):
        form = "(text, 'what to find')" if name in _SEARCHES else "(value)"
        raise Mistake(f"Write this as {name}{form}.", node.at)
    if name in _SEARCHES:
        return _search(node, _SEARCHES[name], args)
    if name == "length":
        _require(args[0], *_LENGTHS)
        return _applied(node, NUMBER, lambda value: _LENGTHS[args[0].kind](value).cast(pa.int64()), args)
    kind, function = _UNARY[name]
    return _applied(node, kind, function, _all(args, kind))


def _search(node: Node, function: Callable[..., Value], args: list[_Term]) -> _Term:
    _require_column(args[0].node)
    subject, pattern = _all(args, TEXT)
    search = partial(function, pattern=_literal(pattern).as_py())
    try:
        search(pa.array([""]))
    except pa.ArrowInvalid as error:
        raise Mistake(f"{one_line(str(error), 200)}.", pattern.node.at) from None
    return _applied(node, BOOLEAN, search, [subject])


def _column(node: Node, schema: pa.Schema) -> _Term:
    if node.value not in schema.names:
        raise Mistake(no_such_column(node.value, schema.names), node.at)
    type = schema.field(node.value).type
    plain = type.value_type if pa.types.is_dictionary(type) else type
    kind = next((kind for kind, tests in _KINDS.items() if any(test(plain) for test in tests)), str(type))
    return _Term(node, kind, lambda batch: kernels.column(batch[node.value]))


def _constant(node: Node, kind: str, value: object) -> _Term:
    scalar = kernels.constant(value)
    return _Term(node, kind, lambda _: scalar)


def _literal(term: _Term) -> pa.Scalar:
    if term.node.kind != "literal":
        raise Mistake("Only a number or a string in quotes can stand here.", term.node.at)
    return term.run(None)


def _applied(node: Node, kind: str, function: Callable[..., Value], args: list[_Term]) -> _Term:
    return _Term(node, kind, lambda batch: function(*(arg.run(batch) for arg in args)))


def _chain(operators: Sequence[str], *values: Value) -> Value:
    return reduce(pc.and_kleene, map(kernels.compare, operators, values, values[1:]))


def _comparable(terms: list[_Term]) -> list[_Term]:
    """Terms of one kind. Beside a time, a string is read as one."""
    if any(term.kind == TIME for term in terms):
        terms = [_time(t.node) if t.node.kind == "literal" and t.kind == TEXT else t for t in terms]
    first = next((term for term in terms if term.node.kind != "literal"), terms[0])
    _require(first, NUMBER, TEXT, TIME, BOOLEAN)
    for term in terms:
        if term.kind != first.kind:
            raise Mistake(f"{_is(first)}, but {_is(term)}.", term.node.at)
    return terms


def _time(node: Node) -> _Term:
    try:
        moment = datetime.fromisoformat(node.value)
        return _constant(node, TIME, moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        raise Mistake("Write a time as '2023-01-31' or '2023-01-31T12:00:00Z'.", node.at) from None


def _all(terms: list[_Term], kind: str) -> list[_Term]:
    for term in terms:
        _require(term, kind)
    return terms


def _require(term: _Term, *kinds: str) -> None:
    if term.kind not in kinds:
        raise Mistake(f"{_is(term)}, but this place needs {' or '.join(kinds)}.", term.node.at)


def _require_column(node: Node) -> None:
    """SQL users write "name" = 'x', which would compare two strings and silently drop every row."""
    if not _has_column(node):
        raise Mistake("This uses no column. A column's name goes in `backticks`, or in no quotes.", node.at)


def _has_column(node: Node) -> bool:
    return node.kind == "column" or any(map(_has_column, node.args))


def _is(term: _Term) -> str:
    return f"{one_line(spell(term.node), 60)} is {'true or false' if term.kind == BOOLEAN else term.kind}"
