"""JSON Lines into a declared Arrow schema.

`blocks` cuts the stream into runs of whole lines. `careful` says what a line means, in plain Python.
`fast` gets the same from compiled kernels, and leaves to `careful` each line it cannot vouch for.
"""

from shardwell.formats.jsonl.picks import Pick
from shardwell.formats.jsonl.reader import ParsedLines, read_jsonl, read_rows, read_stream

__all__ = ["ParsedLines", "Pick", "read_jsonl", "read_rows", "read_stream"]
