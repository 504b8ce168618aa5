"""`make docs` writes the manual's tables of commands, options, flows and step keys from the code.

Each stands between `<!-- generated: NAME -->` and `<!-- end -->` in its page.
"""

import argparse
import inspect
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from shardwell.cli.parser import build_parser
from shardwell.recipes.registry import built_in, step_class

Rows = Iterator[tuple[str, ...]]

_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.S)
_COMMON = {"help", "store", "json"}


def _commands() -> Rows:
    yield "Command", "Does", "Options"
    of_sync = _sync_flags().keys()
    for name, parser in _parsers().items():
        actions = [action for action in parser._actions if action.dest not in _COMMON]
        positionals = [_positional(action) for action in actions if not action.option_strings]
        flags = [action for action in actions if action.option_strings]
        shared = of_sync if of_sync <= {action.dest for action in flags} else set()
        options = [_with_default(_flag(one), one.default or None) for one in flags if one.dest not in shared]
        options += ["[Below](#options-of-a-sync)"] if shared else []
        yield f"`{' '.join([name, *positionals])}`", str(parser.description).rstrip("."), ", ".join(options)


def _options() -> Rows:
    yield "Option", "Meaning"
    for action in _sync_flags().values():
        text = str(action.help).replace("%%", "%")
        yield f"`{_flag(action)}`", text[0].upper() + text[1:]


def _flows() -> Rows:
    from shardwell import flows

    yield "Flow", "In `shardwell.flows`", "First parameter"
    for name in flows.__all__:
        flow = getattr(flows, name)
        first = next(iter(inspect.signature(flow.fn).parameters.values()))
        yield f"`{flow.name}`", f"`{name}`", _with_default(first.name, first.default)


def _steps() -> Rows:
    yield "`use`", "Keys"
    for use in sorted(built_in()):
        yield f"`{use}`", ", ".join(map(_key, msgspec.structs.fields(step_class(use))))


_TABLES = {"commands": _commands, "options": _options, "flows": _flows, "steps": _steps}


def _parsers() -> dict[str, argparse.ArgumentParser]:
    [chooser] = [one for one in build_parser()._actions if isinstance(one, argparse._SubParsersAction)]
    return chooser.choices


def _sync_flags() -> dict[str, argparse.Action]:
    actions = _parsers()["sync"]._actions
    return {action.dest: action for action in actions if action.option_strings and action.dest not in _COMMON}


def _positional(action: argparse.Action) -> str:
    forms = {None: "{}", "?": "[{}]", "*": "[{}...]", "+": "{}..."}
    return forms[action.nargs].format(action.metavar)


def _flag(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
    value = {0: "", "?": f" [{value}]"}.get(action.nargs, f" {value}")
    return "/".join(sorted(action.option_strings, key=len)) + value


def _key(field: msgspec.structs.FieldInfo) -> str:
    if field.required:
        return f"**`{field.encode_name}`**"
    return _with_default(field.encode_name, None if field.default is msgspec.NODEFAULT else field.default)


def _with_default(name: str, default: object) -> str:
    if default in (None, "", ()):
        return f"`{name}`"
    return f"`{name}` ({json.dumps(default, separators=(',', ':'))})"


def _table(rows: Iterable[tuple[str, ...]]) -> str:
    head, *body = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |\n" for row in rows)
    return "".join([head, "|---" * (head.count(" | ") + 1) + "|\n", *body])


def regenerated(text: str) -> str:
    return _BLOCK.sub(lambda found: f"{found[1]}{_table(_TABLES[found[2]]())}\n{found[3]}", text)


if __name__ == "__main__":
    for page in Path(__file__).parent.glob("*.md"):
        if (text := regenerated(page.read_text())) != page.read_text():
            page.write_text(text)
            print(f"Wrote {page.name}")
