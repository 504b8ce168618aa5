"""Real info of TensorFlow Datasets, from 2019 on."""

import ast
import json

import pytest

from shardwell import DatasetInfo, Metadata, MetadataDict


def contents(folder):
    return {
        file.name: json.loads(file.read_bytes()) if file.suffix == ".json" else file.read_text().splitlines()
        for file in folder.iterdir()
    }


def test_every_file_is_written_back_with_nothing_lost(shared, tmp_path):
    folders = [file.parent for file in sorted(shared.glob("data/tfds/**/dataset_info.json"))]
    assert len(folders) == 17
    for number, folder in enumerate(folders):
        info = DatasetInfo.from_directory(folder)
        info.write_to_directory(tmp_path / str(number))
        written = contents(tmp_path / str(number))
        assert written.pop("LICENSE", []) == info.redistribution_info.license.splitlines()
        assert written == contents(folder), folder
        assert info.name in repr(info)
        assert all(split.statistics.num_examples in (0, split.num_examples) for split in info.splits.values())


@pytest.fixture
def read(shared):
    return lambda path: DatasetInfo.from_directory(shared / "data/tfds" / path)


def test_old_and_new_spellings_give_the_same_properties(read):
    old, new = read("mnist_testdata/3.0.1"), read("mnist/3.0.1")
    assert old.supervised_keys == new.supervised_keys == ("image", "label")
    assert (old.splits["test"].statistics.features[0].num_stats.max, len(old.schema.feature)) == (255, 2)
    assert (new.splits.total_num_examples, new.download_size, new.dataset_size) == (
        70_000,
        11_594_722,
        22_022_098,
    )
    assert read("civil_comments/0.9.0").download_size > 0


def test_features_of_every_kind_are_understood(read):
    coco = read("coco/2017/1.1.0")
    assert coco.full_name == "coco/2017/1.1.0"
    assert coco.features["objects"]["label"].int2str(0) == "person"
    assert coco.features["objects"].shape["bbox"] == (None, 4)
    assert read("ucf101/ucf101_1_256/2.0.0").features["video"].shape == (None, 256, 256, 3)
    assert read("wmt14_translate/de-en/1.0.0").features.dtype == {"de": "string", "en": "string"}
    assert read("ljspeech/1.1.1").metadata == {"sample_rate": 22050}


@pytest.mark.parametrize("ours", [DatasetInfo, Metadata, MetadataDict])
def test_every_public_name_of_the_original_is_here(shared, ours):
    module = ast.parse((shared / "reference/tfds_dataset_info.py").read_text())
    original = next(node for node in module.body if getattr(node, "name", "") == ours.__name__)
    names = {node.name for node in original.body if isinstance(node, ast.FunctionDef)}
    public = {name for name in names if not name.startswith("_")}
    assert public
    assert public <= set(dir(ours))
