"""Which split each file belongs to, by its path. A test file that lands in train spoils every result."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import takewhile

_SPLITS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing", "eval", "evaluation", "holdout", "heldout"), "test"),
    **dict.fromkeys(("tests", "evals", "testa", "testb", "devtest", "newstest"), "test"),
}
_FILLER = ("set", "sets", "data", "dataset", "split", "files", "part", "shard", "of")
_WORD = re.compile(rf"({'|'.join(_SPLITS)})({'|'.join(_FILLER)})?")
_SPLIT_KEYS = ("split", "set", "subset", "partition", "fold")
_ENDINGS = re.compile(r"(\.[A-Za-z]\w{1,6}){1,2}$")


def is_split_word(word: str) -> bool:
    return word in _SPLITS


def shared_folders(paths: Sequence[str]) -> list[str]:
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    return [names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)]


def splits_of(paths: Sequence[str]) -> tuple[list[str], list[str]]:
    """A split for each path, and the doubts. The outermost folder that names one decides, then the file."""
    parts = [path.split("/") for path in paths]
    shared = len(shared_folders(paths))
    # In ~/dev/corpus, with train and test below it, dev is only where the user keeps things.
    below = {next(filter(None, map(_only, names[shared:])), None) for names in parts} - {None}
    start = shared if len(below) > 1 or "tests" in parts[0][:shared] else 0
    splits, unnamed = [], []
    doubts: dict[tuple[str, str, str], str] = {}
    for path, names in zip(paths, parts, strict=True):
        split, decider = _decide(names[start:], shared - start)
        heeded = [name for at, name in enumerate(names) if at >= shared or not decider or _only(name)]
        key, is_pair, _ = decider.partition("=")
        if others := [other for name in heeded for other in _named(name) if other != split]:
            kind = ("mixed", split, others[0])
            doubts.setdefault(
                kind,
                f"{path} goes to {split}{decider and f' for {decider!r}'}, though it also names {others[0]}.",
            )
        elif "eval" in decider.lower() and "test" not in decider.lower():
            doubts.setdefault(
                ("eval", "", ""), f"{path} goes to test, though {decider!r} may mean validation."
            )
        elif is_pair and key.lower() not in _SPLIT_KEYS:
            doubts.setdefault(
                ("pair", key, ""), f"{path} goes to {split}, though {key} may be only a column."
            )
        elif not decider:
            unnamed.append(path)
        splits.append(split)
    notes = list(doubts.values())
    if 0 < len(unnamed) < len(paths):
        more = f" and {len(unnamed) - 3:,} more" if len(unnamed) > 3 else ""
        notes.append(f"What names no split goes to train: {', '.join(unnamed[:3])}{more}.")
    return splits, [f"{' '.join(notes)} To change a split, edit [files]."] if notes else []


def _decide(names: list[str], shared: int) -> tuple[str, str]:
    """The split, and the name that gave it. A folder that all files share must name it and nothing else."""
    *folders, file = names
    for name in folders:
        if split := _only(name):
            return split, name
    for name in folders[shared:] + [name for name in folders[:shared] if _ENDINGS.search(name)]:
        if len(found := _named(name)) == 1:
            return found[0], name
    found = _named(file)
    return (found[0], file) if found else ("train", "")


def _words(name: str) -> list[str]:
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def _named(name: str) -> list[str]:
    return list(dict.fromkeys(_SPLITS[found[1]] for word in _words(name) if (found := _WORD.fullmatch(word))))


def _only(name: str) -> str | None:
    """The split of a name such as test, test_set, split=test or test-001.csv."""
    words = [word for word in _words(_ENDINGS.sub("", name)) if word not in _FILLER]
    found = _WORD.fullmatch(words[0]) if len(words) == 1 else None
    return _SPLITS[found[1]] if found else None
