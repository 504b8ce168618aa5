"""Every command and flag. A command's module is imported only when it runs."""

from __future__ import annotations

import argparse
from typing import Any, NoReturn

from shardwell.errors import UsageError

_DATASET = "name[/config], or the path of a .toml declaration"
_REF = "name[/config][@revision]"
_EPILOG = """\
Start with `shardwell demo`. `shardwell COMMAND --help` explains a command.
Exit status: 0 done or nothing to do, 1 failed, 2 wrong call, 130 interrupted."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        import shardwell

        print("shardwell", shardwell.__version__)
        parser.exit()


def build_parser() -> argparse.ArgumentParser:
    # No abbreviations: a flag added later must not break a script.
    parser = _Parser(
        prog="shardwell",
        description="Verified, versioned training datasets on Prefect and Dask.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="print the version")
    _add_common(parser, default=None)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")

    def command(name: str, module: str, help: str, *positionals: tuple[str, str]) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name, help=help, description=f"{help[0].upper()}{help[1:]}.", allow_abbrev=False
        )
        sub.set_defaults(run=f"shardwell.cli.{module}:{'list_datasets' if name == 'list' else name}")
        for dest, text in positionals:
            sub.add_argument(dest, metavar=dest.upper(), help=text)
        _add_common(sub, default=argparse.SUPPRESS)
        return sub

    ref = ("ref", _REF)
    command("demo", "demo", "run the whole platform on a small generated corpus, offline")
    up = command("up", "up", "serve Prefect with its UI, a Dask cluster and all deployments")
    up.add_argument("--port", type=int, default=4200, help="of the UI and the API, on loopback (4200)")
    up.add_argument("--workers", type=int, metavar="N", help="Dask worker processes (one a core)")
    up.add_argument(
        "--refresh-cron",
        metavar="CRON",
        help="when to refresh, in UTC (SHARDWELL_REFRESH_CRON, or '0 2 * * *')",
    )
    command("list", "catalog", "list the datasets that can be synced")
    command("status", "catalog", "show what the store holds, and how fresh it is")

    plan = command("plan", "plan", "show what a sync would do and cost", ("dataset", _DATASET))
    plan.add_argument(
        "--sample", type=int, metavar="N", help="try the recipe on N shards and project the result"
    )
    _add_sync_options(plan)
    _add_sync_options(
        command("sync", "sync", "download, verify, build and publish a dataset", ("dataset", _DATASET))
    )
    refresh = command("refresh", "sync", "sync what the store holds, as recorded, and repair it")
    refresh.add_argument("datasets", nargs="*", metavar="DATASET", help="name[/config] (all)")
    _add_run_options(refresh)
    init = command("init", "init", "draft a declaration for your own files")
    init.add_argument("files", nargs="+", metavar="FILE_OR_URL", help="files, globs or URLs to sample")
    init.add_argument("--name", help="the dataset's name")
    init.add_argument("--output", "-o", metavar="FILE", help="write the draft here instead of printing it")

    command("info", "history", "show a revision's DatasetInfo", ref)
    files = command("files", "inspect", "print a revision's data files, in listing order", ref)
    files.add_argument("--split", help="only this split")
    head = command("head", "inspect", "show a revision's first rows", ref)
    head.add_argument("-n", "--rows", type=int, default=50, metavar="N", help="how many (50)")
    head.add_argument("--split", help="from this split")
    head.add_argument("--columns", metavar="A,B", help="only these columns")
    head.add_argument("--where", metavar="EXPR", help="only rows for which this holds")
    head.add_argument(
        "--dropped", nargs="?", const="", metavar="RULE", help="the rows that a recipe dropped, and why"
    )
    command("log", "history", "list a dataset's revisions", ref)
    diff = command("diff", "history", "compare two revisions", ("old", _REF))
    diff.add_argument("new", nargs="?", metavar="NEW", help="without it, OLD is compared with the one before")
    diff.add_argument("--rows", action="store_true", help="also count the rows added and removed, by content")
    command("verify", "inspect", "check every file of a revision against its hash", ref)
    report = command("report", "history", "write a self-contained HTML page about a revision", ref)
    report.add_argument("--output", "-o", metavar="FILE", help="where to write it")
    export = command(
        "export", "export", "copy a revision to a plain folder", ref, ("directory", "the folder")
    )
    export.add_argument("--format", choices=("parquet", "jsonl"), help="the revision's own, unless given")

    command("pin", "upkeep", "keep a revision from gc", ref)
    command("unpin", "upkeep", "let gc free a revision again", ref)
    command("rollback", "upkeep", "publish an old revision again, and hold it against refreshes", ref)
    command("remove", "upkeep", "delete a config with all its revisions", ("dataset", "name[/config]"))
    gc = command("gc", "upkeep", "free what no kept or pinned revision and no running sync needs")
    gc.add_argument(
        "--keep", type=int, default=3, metavar="N", help="newest revisions to keep of each config (3)"
    )
    gc.add_argument("--dry-run", action="store_true", help="only say what would be freed")
    return parser


def _add_common(parser: argparse.ArgumentParser, default: object) -> None:
    add = parser.add_argument
    add(
        "--store",
        metavar="URL",
        default=default,
        help="a folder or bucket (SHARDWELL_STORE, or your data folder)",
    )
    add("--json", action="store_true", default=default, help="print one JSON value and nothing else")


def _add_sync_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where from").add_argument
    add(
        "--mirror",
        metavar="URL",
        help="an HTTP root, folder or fsspec URL with upstream's paths (SHARDWELL_MIRROR)",
    )
    add("--limit", type=int, metavar="N", help="only the first N shards")
    add("--match", action="append", metavar="GLOB", help="only shards whose id matches; repeats")
    add("--checksums", metavar="FILE", help="pins, as TFDS's checksums.tsv or from sha256sum")
    add("--max-connections", type=int, metavar="N", help="to one host, over the whole cluster (8)")
    add("--audit", type=int, metavar="N", help="known shards to check against upstream, in rotation (10000)")
    add("--keep-downloads", action="store_true", help="keep each download once its shard is built")

    add = parser.add_argument_group("which rows (each gives a config of its own)").add_argument
    add("--filter", action="append", metavar="NAME", help="a recipe, such as gopher or c4; repeats")
    add("--where", action="append", metavar="EXPR", help="keep the rows for which this holds; repeats")
    add("--dedup", action="store_true", help="drop the rows that upstream marks as duplicates")
    add("--columns", action="append", metavar="A,B", help="keep only these columns")
    add("--set", action="append", metavar="KEY=VALUE", help="change one of the dataset's settings; repeats")
    add("--as", dest="as_", metavar="NAME", help="name that config")

    add = parser.add_argument_group("what may be published").add_argument
    add("--max-failed-shards", metavar="X", help="a count or a percentage (0; for RedPajama 1%%)")
    add("--max-rejected-rows", metavar="X", help="a count or a percentage (0.1%%)")
    add("--no-refresh", action="store_true", help="leave this config out of the nightly refresh")
    _add_run_options(parser)


def _add_run_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("this run").add_argument
    add("--prune", action="store_true", help="drop shards that upstream no longer lists")
    add("--accept-drift", action="store_true", help="publish even if many rows or a whole column are lost")
    add("--workers", type=int, metavar="N", help="processes of a local Dask cluster (one a core)")
    add("--inline", action="store_true", help="run in this process, without Prefect or Dask")
