from hypothesis import given, settings
from hypothesis import strategies as st

from shardwell.info import markup
from shardwell.model.text import one_line
from tests.support.described import markdown_parts

PIECES = [*"\\`*_[]()<>#+-=!|~&$:;@.1a \n", "**", "```", "<b>", "&lt;", "<!--", "---", "1.", "http://", "a_b"]
texts = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(max_examples=300)
@given(texts, texts)
def test_a_cell_shows_its_text_and_no_more(first, second):
    kinds, _, rows = markdown_parts(markup.table(["a", "b"], [(first, second)]))
    assert rows[1] == [one_line(first), one_line(second)]
    assert kinds == markdown_parts(markup.table(["a", "b"], [("x", "y")]))[0]


@settings(max_examples=300)
@given(texts)
def test_a_paragraph_shows_its_text_and_no_more(text):
    kinds, shown, _ = markdown_parts("\n\n".join(markup.paragraphs(text)))
    assert shown.split() == text.split()
    assert kinds <= {"paragraph_open", "inline", "text", "paragraph_close"}


@settings(max_examples=300)
@given(texts)
def test_nothing_breaks_out_of_a_block(text):
    assert markdown_parts(markup.block(text))[0] == {"fence"}


def test_ordinary_text_needs_no_escape():
    for text in ("gopher: word_count <= 0.1", "+5 (+1.0%)", "redpajama/sample+dedup@2"):
        assert markup.inline(text) == text
