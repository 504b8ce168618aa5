import gzip
import random
import tarfile
import zipfile

import pytest

from shardwell.errors import CorruptFile, DataError
from shardwell.formats.archive import members
from tests.support.inputs import LocalInput
from tests.support.packing import tar_of, zip_of

FILES = {"readme.txt": b"hello\n", "dac/train.txt": random.Random(0).randbytes(30_000), "empty": b""}


@pytest.fixture
def read(tmp_path):
    def read(data, skip=()):
        (tmp_path / "file").write_bytes(data)
        return {m.name: m.stream.read() for m in members(LocalInput(tmp_path / "file")) if m.name not in skip}

    return read


@pytest.mark.parametrize("pack", [tar_of, lambda files: tar_of(files, "w:gz"), zip_of])
def test_members_come_whole_also_when_others_are_skipped(read, pack):
    assert read(pack(FILES)) == FILES
    assert read(pack(FILES), skip={"dac/train.txt"}) == {"readme.txt": b"hello\n", "empty": b""}
    assert read(pack({"long/" * 40 + "a.gz": gzip.compress(b"inner")})) == {"long/" * 40 + "a.gz": b"inner"}


def test_a_file_that_is_no_archive_is_its_own_member(read):
    assert read(gzip.compress(b"1\t2\n")) == {"file": b"1\t2\n"}


@pytest.mark.parametrize("pack", [tar_of, zip_of])
@pytest.mark.parametrize("name", ["../train.txt", "a/../../b", "/train.txt", "..\\b", "C:\\b"])
def test_a_name_that_leads_outside_is_refused(read, tmp_path, pack, name):
    with pytest.raises(DataError, match="leads outside"):
        read(pack({name: b"x"}))
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_links_and_devices_are_refused(read, kind):
    with pytest.raises(DataError, match="link or a device"):
        read(tar_of({"train.txt": b""}, type=kind, linkname="elsewhere"))


@pytest.mark.parametrize(
    "data",
    [
        tar_of(FILES)[:1024],
        tar_of(FILES)[:1100],
        tar_of(FILES)[:9000],
        tar_of(FILES)[:1024] + b"x" + tar_of(FILES)[1025:],
        tar_of(FILES, "w:gz")[:9000],
        tar_of(FILES, "w:gz")[:-3],
        zip_of(FILES)[:9000],
        zip_of(FILES)[:9000] + b"xxxx" + zip_of(FILES)[9004:],
    ],
    ids=["between", "in a header", "in a file", "checksum", "gzip", "gzip trailer", "zip", "zip checksum"],
)
def test_a_cut_or_damaged_archive_fails(read, data):
    with pytest.raises(CorruptFile):
        read(data)


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_damage_is_named_however_a_member_was_packed(read, method):
    data = zip_of({"a.txt": bytes(range(256)) * 100}, method)
    with pytest.raises(CorruptFile, match="damaged archive"):
        read(data[:50] + bytes(20) + data[70:])
