import pytest


@pytest.fixture
def mindspore():
    pytest.importorskip("mindspore")
