from shardwell.datasets.redpajama.generated import write_mirror
from shardwell.reading.refs import find_commit
from shardwell.report.artifacts import revision_markdown
from tests.support.declarations import sync
from tests.support.described import MARKUP, markdown_parts, publish, publish_markup


def test_the_funnel_has_a_line_for_duplicates_and_for_each_rule(tmp_path):
    write_mirror(tmp_path / "mirror", shards=1, documents=60)
    result = sync("redpajama/sample", mirror=tmp_path / "mirror", filter="gopher", dedup=True)
    rows = [row[:2] for row in markdown_parts(revision_markdown(*find_commit(result.ref)))[2]]
    start = rows.index(["read", "60"])
    assert rows[start + 1 : start + 8] == [
        ["duplicate", str(result.rows.duplicate)],
        *([f"filtered: {rule}", str(count)] for rule, count in result.dropped.items()),
        ["kept", str(result.rows.kept)],
    ]


def test_splits_statistics_and_changes_are_tables(tmp_path):
    publish(tmp_path, {"a": [{"n": n} for n in range(101)]}, {"n": "int"})
    second = publish(tmp_path, {"b": [{"n": n} for n in range(101, 301)]}, {"n": "int"})
    _, shown, rows = markdown_parts(revision_markdown(*second))
    assert ["train", "301", "2"] in [row[:3] for row in rows]
    assert ["n", "0%", "301", "0", "150", "150", "300", "int64", ""] in rows
    assert ["rows kept", "101", "301", "+200 (+198.0%)"] in rows
    assert ["n", "train", "median 50 → 150"] in rows
    assert "1 added, 0 changed, 0 removed" in shown


def test_a_very_wide_table_gives_an_artifact_of_bounded_size(tmp_path):
    names = [f"c{n}" for n in range(400)]
    text = revision_markdown(
        *publish(tmp_path, {"a": [dict.fromkeys(names, 1)]}, dict.fromkeys(names, "int"))
    )
    assert ("| c299 |" in text, "| c300 |" in text, "And 100 more" in text) == (True, False, True)


def test_markup_in_the_data_stays_text(tmp_path):
    text = revision_markdown(*publish_markup(tmp_path))
    kinds, shown, rows = markdown_parts(text)
    assert not kinds & {"html_inline", "html_block", "image", "link_open", "s_open", "fence", "code_inline"}
    assert all(markup in shown for markup in MARKUP[:4])
    assert ["<b>|`x`", "0%", "2"] in [row[:3] for row in rows]
    assert any(row[0].endswith("<u>|`z`.jsonl") and row[1] == "left out" for row in rows)
    assert "&#" not in text, "Prefect's UI shows character references undecoded"
    assert not set(text) & set("\x1b\x07\x9b\u202e")
