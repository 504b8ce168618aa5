"""Statistics in the JSON form of tensorflow-metadata's `DatasetFeatureStatistics`.

The JSON is built directly, since importing protobuf would slow every sync. Figures for which the proto
has no field go into `customStats`. Zeros are written out, so that a script finds every key.
"""

from __future__ import annotations

from itertools import islice, pairwise
from typing import Any

from shardwell.info.statistics.profile import Distribution, Profile, SplitProfile, spaced

BUCKETS = 10
TOP = 10

_TYPES = {"float": "FLOAT", "string": "STRING", "bytes": "BYTES", "other": "BYTES", "struct": "STRUCT"}


def split_statistics(split: SplitProfile) -> dict[str, Any]:
    return {"numExamples": str(split.rows), "features": [_feature(profile) for profile in split.features]}


def _feature(profile: Profile) -> dict[str, Any]:
    leaf, moments = profile.leaf, profile.moments
    type = _TYPES.get(leaf.kind, "INT")
    stats: dict[str, Any] = {"commonStats": _common(profile)}
    custom: dict[str, Any] = {}
    top = list(islice(profile.top.items(), TOP))
    if profile.is_string:
        stats["unique"] = str(profile.distinct)
        custom["num_empty"] = moments.zeros
        if profile.distribution:
            custom |= {
                "min_length": moments.minimum,
                "max_length": moments.maximum,
                "mean_length": moments.mean,
            }
            custom["length_histogram"] = {"histogram": _equal_widths(profile.distribution)}
            custom["length_quantiles"] = {"histogram": _equal_counts(profile.distribution)}
    if type == "STRING":
        stats["avgLength"] = moments.mean
        if top:
            stats["topValues"] = [{"value": value, "frequency": count} for value, count in top]
            stats["rankHistogram"] = _ranks(top)
    elif type == "BYTES":
        stats |= {"avgNumBytes": moments.mean, "minNumBytes": moments.minimum, "maxNumBytes": moments.maximum}
    elif type != "STRUCT":
        stats |= _numbers(profile)
        if type == "FLOAT":
            custom |= {"num_nan": moments.nans, "num_infinite": moments.infinities}
        if profile.distinct is not None:
            custom["unique"] = profile.distinct
        if top:
            custom["top_values"] = {"rankHistogram": _ranks(top)}
    if profile.undercount:
        custom["max_undercount"] = profile.undercount
    key = {"STRING": "stringStats", "BYTES": "bytesStats", "STRUCT": "structStats"}.get(type, "numStats")
    identity = {"name": leaf.name} if len(leaf.path) == 1 else {"path": {"step": list(leaf.path)}}
    extras = [{"name": name} | (it if isinstance(it, dict) else {"num": it}) for name, it in custom.items()]
    return identity | {"type": type, key: stats} | ({"customStats": extras} if extras else {})


def _common(profile: Profile) -> dict[str, Any]:
    one = min(1, profile.present)
    least, most, total = profile.sizes or (one, one, profile.present)
    return {
        "numNonMissing": str(profile.present),
        "numMissing": str(profile.missing),
        "minNumValues": str(least),
        "maxNumValues": str(most),
        "avgNumValues": total / max(1, profile.present),
        "totNumValues": str(total),
    }


def _numbers(profile: Profile) -> dict[str, Any]:
    moments, distribution = profile.moments, profile.distribution
    if distribution is None:
        return {}
    nans = {"numNan": str(moments.nans)} if moments.nans else {}
    return {
        "mean": moments.mean,
        "stdDev": moments.deviation,
        "numZeros": str(moments.zeros),
        "min": moments.minimum,
        "median": distribution.quantiles([0.5])[0],
        "max": moments.maximum,
        "histograms": [nans | _equal_widths(distribution), nans | _equal_counts(distribution)],
    }


def _equal_widths(distribution: Distribution) -> dict[str, Any]:
    edges = spaced(distribution.moments.minimum, distribution.moments.maximum, BUCKETS)
    return {"buckets": _buckets(edges.tolist(), distribution.histogram(edges).tolist())}


def _equal_counts(distribution: Distribution) -> dict[str, Any]:
    edges = distribution.quantiles([at / BUCKETS for at in range(BUCKETS + 1)])
    return {"type": "QUANTILES", "buckets": _buckets(edges, [distribution.moments.count / BUCKETS] * BUCKETS)}


def _buckets(edges: list[float], counts: list[float]) -> list[dict[str, float]]:
    return [
        {"lowValue": low, "highValue": high, "sampleCount": round(count, 1)}
        for (low, high), count in zip(pairwise(edges), counts, strict=True)
    ]


def _ranks(top: list[tuple[str, int]]) -> dict[str, Any]:
    return {
        "buckets": [
            {"lowRank": str(rank), "highRank": str(rank), "label": value, "sampleCount": count}
            for rank, (value, count) in enumerate(top)
        ]
    }
