"""`python`: a function of the user's, on each row or on each batch."""

from __future__ import annotations

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwell.datasets.declared.types import ALLOWED, parse_column
from shardwell.errors import StepFailed, UsageError
from shardwell.model.batch import Batch
from shardwell.model.step import ORIGIN, Effect, Given, Ready, Step
from shardwell.model.text import one_line
from shardwell.steps._returned import BadReturn, batch_of_rows, fitted

MAX_BYTES = 1_000_000
"""The file travels with every task."""

_ROWS_AT_ONCE = 1024


class Python(Step, frozen=True):
    function: str
    args: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies an empty default
    columns: dict[str, str] = {}  # noqa: RUF012
    batched: bool = False

    def check(self, given: Given) -> Effect:
        file, _, name = self.function.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise UsageError(f'function is {self.function!r}, but must have the form "file.py:name".')
        path = given.path(file)
        if not path.is_file() or path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path} must be a file of at most 1 MB. Install larger code as a package.")
        try:
            inspect.signature(self._load(path.read_bytes())).bind(None, **self.args)
        except TypeError as error:
            raise UsageError(f"{name} cannot be called with a row and these args: {error}.") from None
        schema = given.schema
        for key, spelled in self.columns.items():
            if key == ORIGIN or (column := parse_column(key, spelled)) is None:
                raise UsageError(f"columns.{key} cannot be {spelled!r}. A new column is one of {ALLOWED}.")
            at = schema.get_field_index(key)
            schema = (
                schema.set(at, column) if at >= 0 else schema.insert(schema.get_field_index(ORIGIN), column)
            )
        return Effect(schema=schema, rules=(name,), code=path)

    def open(self, ready: Ready) -> Callable[[Batch], None]:
        call = partial(self._load(ready.code), **self.args)
        return partial(self._on_batch if self.batched else self._on_rows, call, ready.output)

    @property
    def _name(self) -> str:
        return self.function.rpartition(":")[2]

    def _load(self, code: bytes) -> Callable[..., Any]:
        file = self.function.rpartition(":")[0]
        module = ModuleType(f"shardwell_recipe_{hashlib.sha256(code).hexdigest()[:16]}")
        sys.modules[module.__name__] = module  # dataclasses and pickle look their module up
        try:
            exec(compile(code, file, "exec", dont_inherit=True), module.__dict__)
        except (Exception, SystemExit) as error:
            raise UsageError(f"{file} cannot be loaded: {self._cause(error)}") from None
        if not callable(found := getattr(module, self._name, None)):
            raise UsageError(f"{file} has no function {self._name}.")
        return found  # type: ignore[no-any-return]

    def _on_rows(self, call: Callable[..., Any], schema: pa.Schema, batch: Batch) -> None:
        parts, gone = [], np.zeros(len(batch), bool)
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            kept = []
            for at, row in enumerate(batch.rows.slice(start, _ROWS_AT_ONCE).to_pylist(), start):
                origin = row[ORIGIN]
                result = self._called(call, row, f"the row {origin}")
                if result is None:
                    gone[at] = True
                elif isinstance(result, dict):
                    kept.append(result | {ORIGIN: origin})
                else:
                    raise self._failed(
                        f"the row {origin}", f"it returned {type(result).__name__}, not a dict or None."
                    )
            try:
                parts.append(batch_of_rows(kept, schema, self.columns))
            except BadReturn as misfit:
                raise self._failed(f"the row {kept[misfit.row][ORIGIN]}", str(misfit)) from None
        batch.drop({self._name: gone})
        batch.replace(pa.concat_batches(parts))

    def _on_batch(self, call: Callable[..., Any], schema: pa.Schema, batch: Batch) -> None:
        origins = batch[ORIGIN]
        place = f"the rows {origins[0]} to {origins[-1]}"
        result = self._called(call, batch.rows, place)
        if isinstance(result, pa.Table):
            result = pa.record_batch([one.combine_chunks() for one in result.columns], result.schema)
        if not isinstance(result, pa.RecordBatch):
            raise self._failed(place, f"it returned {type(result).__name__}, not a RecordBatch.")
        if ORIGIN not in result.schema.names:
            if len(result) != len(batch):
                raise self._failed(place, f"it must keep the column {ORIGIN} when it drops rows.")
            result = result.append_column(ORIGIN, origins)
        elif not result[ORIGIN].equals(origins):
            positions = pc.index_in(origins, result[ORIGIN].cast(origins.type))
            if len(positions) - positions.null_count != len(result):
                raise self._failed(place, f"it may drop rows, but neither add any nor change their {ORIGIN}.")
            batch.drop({self._name: positions.is_null()})
            result = result.take(positions.drop_null())
        try:
            batch.replace(fitted(result, schema, self.columns))
        except BadReturn as misfit:
            raise self._failed(place, str(misfit)) from None

    def _called(self, call: Callable[..., Any], argument: object, place: str) -> Any:
        try:
            return call(argument)
        except (Exception, SystemExit) as error:
            raise self._failed(place, self._cause(error)) from None

    def _failed(self, place: str, cause: str) -> StepFailed:
        return StepFailed(f"The function {self.function} failed on {place}: {cause}")

    def _cause(self, error: BaseException) -> str:
        """With the last line of the user's file that it passed through."""
        file, line, trace = self.function.rpartition(":")[0], "", error.__traceback__
        while trace:
            if trace.tb_frame.f_code.co_filename == file:
                line = f" (line {trace.tb_lineno})"
            trace = trace.tb_next
        return f"{type(error).__name__}: {one_line(str(error), 500)}{line}"
