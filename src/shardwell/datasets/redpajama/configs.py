"""RedPajama-V2's configs: the sample, and each language, partition and snapshot."""

from __future__ import annotations

import difflib
from dataclasses import dataclass

from shardwell.errors import UsageError

LANGUAGES = ("en", "de", "fr", "es", "it")
PARTITIONS = ("head-middle", "tail")
_WEEKS = {
    2014: (15, 23, 35, 41, 42, 49, 52),
    2015: (14, 22, 27, 32, 35, 40, 48),
    2016: (7, 18, 22, 26, 30, 36, 40, 44, 50),
    2017: (4, 9, 17, 22, 26, 30, 34, 39, 43, 47, 51),
    2018: (5, 9, 13, 17, 22, 26, 30, 34, 39, 43, 47, 51),
    2019: (4, 9, 13, 18, 22, 26, 30, 35, 39, 43, 47, 51),
    2020: (5, 10, 16, 24, 29, 34, 40, 45, 50),
    2021: (4, 10, 17, 21, 25, 31, 39, 43, 49),
    2022: (5, 21, 27, 33, 40, 49),
    2023: (6, 14),
}
SNAPSHOTS = tuple(f"{year}-{week:02}" for year, weeks in _WEEKS.items() for week in weeks)
"""Common Crawl's dumps, oldest first."""


@dataclass(frozen=True)
class Config:
    name: str
    language: str
    partition: str
    snapshots: tuple[str, ...]

    @property
    def is_sample(self) -> bool:
        return self.name == "sample"

    @property
    def has_signals(self) -> bool:
        return self.partition != "tail"

    @property
    def folder(self) -> str:
        """Where its files are, below the host or a mirror."""
        return "sample/" if self.is_sample else ""

    def listing(self, snapshot: str) -> str:
        if self.is_sample:
            return "sample/sample_listings.txt"
        return f"listings/{self.language}-{snapshot}-{self.partition.replace('-', '_')}.txt"

    def files(self, tag: str) -> dict[str, str]:
        """A shard's paths, by role."""
        paths = {"documents": f"{self.folder}documents/{tag}.json.gz"}
        if self.has_signals:
            paths["signals"] = f"{self.folder}quality_signals/{tag}.signals.json.gz"
            paths["duplicates"] = f"{self.folder}duplicates/{tag}.duplicates.parquet"
        return paths


_SAMPLE = Config("sample", "en", "head-middle", ("2023-06",))


def config_names() -> list[str]:
    return ["sample"] + [
        f"{language}-{partition}-{snapshot}"
        for language in LANGUAGES
        for partition in PARTITIONS
        for snapshot in (*SNAPSHOTS, "all")
    ]


def parse_config(name: str | None) -> Config:
    if name is None or name in ("sample", "_sample"):
        return _SAMPLE
    language, _, rest = name.partition("-")
    for partition in PARTITIONS:
        snapshot = rest.removeprefix(f"{partition}-")
        if language in LANGUAGES and snapshot != rest and snapshot in (*SNAPSHOTS, "all"):
            return Config(name, language, partition, SNAPSHOTS if snapshot == "all" else (snapshot,))
    near = difflib.get_close_matches(name.lower().replace("_", "-"), config_names(), 3, 0.5)
    hint = f"The nearest: {', '.join(near)}. " if near else ""
    raise UsageError(
        f"redpajama has no config {name!r}. {hint}A config is sample, or "
        f"<{'|'.join(LANGUAGES)}>-<{'|'.join(PARTITIONS)}>-<snapshot|all>, "
        f"with snapshots from {SNAPSHOTS[0]} to {SNAPSHOTS[-1]}."
    )
