"""Reading a few bytes as a table, and checking on the way that every row is accounted for."""

from types import SimpleNamespace

import pyarrow as pa

from shardwell.datasets import read_csv
from shardwell.datasets.declared.types import parse_column
from shardwell.model.ledger import UNDECLARED, WARNINGS
from tests.support.inputs import LocalInput, recording_ledger


def schema_of(**types):
    return pa.schema(parse_column(name, spelled) for name, spelled in types.items())


def read_file(path, schema, reader=read_csv, **settings):
    ledger, rejects = recording_ledger()
    batches = list(reader(LocalInput(path), schema, ledger, **settings))
    for batch in batches:
        assert batch.schema.equals(schema, check_metadata=True)
        batch.validate(full=True)
    rows = [tuple(row.values()) for batch in batches for row in batch.to_pylist()]
    assert ledger.read == len(rows) + len(rejects)
    lines = [reject["line"] for reject in rejects]
    warnings = [text.replace("{count}", str(n)) for text, n in ledger.metadata.get(WARNINGS, {}).items()]
    undeclared = list(ledger.metadata.get(UNDECLARED, ()))
    return SimpleNamespace(
        rows=rows,
        rejects=rejects,
        lines=lines,
        repaired=ledger.repaired,
        batches=batches,
        warnings=warnings,
        undeclared=undeclared,
    )


def read_bytes(folder, data, schema, **settings):
    path = folder / "table.csv"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return read_file(path, schema, **settings)
