"""RedPajama-V2's columns."""

from __future__ import annotations

import pyarrow as pa

from shardwell.model.columns import json_column, text_column

_IMPORTANCE = [f"rps_doc_{corpus}_importance" for corpus in ("books", "openwebtext", "wikipedia")]
DOCUMENT_SIGNALS = (
    "ccnet_bucket",
    "ccnet_language_score",
    "ccnet_length",
    "ccnet_nlines",
    "ccnet_original_length",
    "ccnet_original_nlines",
    "ccnet_perplexity",
    "rps_doc_curly_bracket",
    "rps_doc_frac_all_caps_words",
    *(f"rps_doc_frac_chars_dupe_{n}grams" for n in range(5, 11)),
    *(f"rps_doc_frac_chars_top_{n}gram" for n in range(2, 5)),
    "rps_doc_frac_lines_end_with_ellipsis",
    "rps_doc_frac_no_alph_words",
    "rps_doc_frac_unique_words",
    "rps_doc_ldnoobw_words",
    "rps_doc_lorem_ipsum",
    "rps_doc_mean_word_length",
    "rps_doc_ml_palm_score",
    "rps_doc_ml_wikipedia_score",
    "rps_doc_ml_wikiref_score",
    "rps_doc_num_sentences",
    "rps_doc_stop_word_fraction",
    "rps_doc_symbol_to_word_ratio",
    "rps_doc_unigram_entropy",
    "rps_doc_ut1_blacklist",
    "rps_doc_word_count",
    *_IMPORTANCE,
    *(f"{name}_length_correction" for name in _IMPORTANCE),
)
"""The signals with one score for the whole document. Only some files have the last three."""

_ORIGINAL = [
    text_column("raw_content", nullable=False),
    text_column("doc_id", nullable=False),
    json_column("meta", nullable=False),
]
_FROM_META = [
    pa.field("url", pa.string(), False),
    pa.field("source_domain", pa.string()),
    pa.field("language", pa.string()),
    pa.field("snapshot", pa.string(), False),
    pa.field("date_download", pa.timestamp("us", "UTC")),
]
TAIL_SCHEMA = pa.schema([*_ORIGINAL, *_FROM_META])
SCHEMA = pa.schema(
    [
        *_ORIGINAL,
        json_column("quality_signals", nullable=False),
        *_FROM_META,
        pa.field("is_duplicate", pa.bool_()),
        *(pa.field(name, pa.float64()) for name in ("bullet_line_fraction", *DOCUMENT_SIGNALS)),
    ]
)
