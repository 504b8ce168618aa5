import bz2
import gzip
import lzma
import random

import pytest
import zstandard

from shardwell.errors import CorruptFile, TransientError
from shardwell.formats.compression import decompressed
from tests.support.jsonl import Arriving

TEXT = b"".join(b"line %d\n" % n for n in range(40))
CODECS = {
    "gzip": gzip.compress,
    "zstd": zstandard.ZstdCompressor(write_checksum=True).compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
}
codecs = pytest.mark.parametrize("codec", CODECS)


def read(data, step=1 << 16):
    with decompressed(Arriving(data, step)) as stream:
        return stream.read()


@codecs
@pytest.mark.parametrize("step", [1, 1 << 16])
def test_every_member_is_read_even_when_split_inside_a_line(codec, step):
    assert read(b"".join(map(CODECS[codec], (TEXT[:10], b"", TEXT[10:]))), step) == TEXT


@codecs
def test_a_compressed_nothing_is_empty(codec):
    assert read(CODECS[codec](b"")) == b""


@pytest.mark.parametrize("data", [b"", b"x", b"BZh is a word", b"(1, 2)", TEXT])
def test_plain_bytes_pass(data):
    assert read(data) == data


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_a_cut_anywhere_is_truncation(codec):
    member = CODECS[codec](TEXT)
    for length in set(range(1, 2 * len(member))) - {len(member)}:
        with pytest.raises(CorruptFile, match="file is truncated"):
            read((member * 2)[:length])


@pytest.mark.parametrize("codec", ["bzip2", "xz"])
def test_a_cut_trailer_is_truncation(codec):
    with pytest.raises(CorruptFile, match="file is truncated"):
        read(CODECS[codec](TEXT)[:-1])


@codecs
def test_a_flipped_bit_is_an_error_or_changes_nothing(codec):
    whole, errors = CODECS[codec](TEXT), 0
    for at in range(10, len(whole)):
        try:
            assert read(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]) == TEXT
        except CorruptFile:
            errors += 1
    assert errors > len(whole) / 2


@pytest.mark.parametrize("codec", ["gzip", "zstd"])
def test_other_bytes_after_the_end_are_damage(codec):
    with pytest.raises(CorruptFile, match=f"damaged {codec}"):
        read(CODECS[codec](TEXT) + b"<html>an error page</html>")


def test_zero_padding_after_gzip_is_allowed():
    assert read(gzip.compress(TEXT) + bytes(512)) == TEXT


def test_zstd_with_every_kind_of_block_a_long_window_and_skippable_frames():
    data = random.Random(0).randbytes(300_000) + bytes(400_000) + TEXT * 1000
    parameters = zstandard.ZstdCompressionParameters(window_log=28)
    compressor = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    skippable = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
    assert read(skippable + compressor.compress(data) + compressor.flush() + skippable) == data


@codecs
def test_a_failing_download_keeps_its_own_error(codec):
    class Dropped(Arriving):
        def open(self):
            stream = super().open()
            readinto = stream.raw.readinto
            stream.raw.readinto = lambda buffer: readinto(buffer) or self.fail()
            return stream

        def fail(self):
            raise TransientError("connection lost")

    with pytest.raises(TransientError), decompressed(Dropped(CODECS[codec](TEXT)[:-5])) as stream:
        stream.read()
