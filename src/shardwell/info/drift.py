"""What has moved between two revisions."""

from __future__ import annotations

import json


def emptied_columns(old_info_json: bytes, new_info_json: bytes) -> list[str]:
    old, new = _filled(old_info_json), _filled(new_info_json)
    return [name for name, filled in new.items() if old.get(name) and not filled]


def _filled(info_json: bytes) -> dict[str, bool]:
    filled: dict[str, bool] = {}
    for split in json.loads(info_json).get("splits", []):
        for feature in split.get("statistics", {}).get("features", []):
            common = (feature.get("numStats") or feature.get("stringStats") or {}).get("commonStats", {})
            filled[feature["name"]] = filled.get(feature["name"], False) or "numNonMissing" in common
    return filled
