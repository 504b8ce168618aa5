import sys

import pytest

from shardwell.errors import UsageError
from shardwell.installed import check_installed


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "heavy_module.py"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, r"is not installed. Install it with: pip install 'shardwell\[heavy\]'"),
        ("import ctypes; ctypes.CDLL('libgomp.so.999')", r"cannot be loaded .*libgomp.so.999.* libgomp1 on"),
        ("print('noise'); import no_such_module", r"loaded \(ModuleNotFoundError: .*no_such_module.*heavy\]"),
        ("import os; os.kill(os.getpid(), 9)", "ended Python with status -9"),
    ],
)
def test_a_module_that_is_absent_or_cannot_load_is_named_with_the_cause(module, source, message):
    if source:
        module.write_text(source)
    with pytest.raises(UsageError, match=f"^a/b needs heavy_module, which .*{message}") as raised:
        check_installed("a/b", {"heavy_module": "heavy"})
    assert "Traceback" not in str(raised.value)


def test_a_good_module_is_tried_once_in_another_process_and_again_when_it_changes(module, tmp_path):
    module.write_text(f"print('x', file=open({str(tmp_path / 'loads')!r}, 'a'), end='', flush=True)")
    for _ in range(2):
        check_installed("a/b", {"heavy_module": "heavy"})
    assert (tmp_path / "loads").read_text() == "x"
    assert "heavy_module" not in sys.modules

    module.write_text("raise ImportError('broken by an upgrade')")
    with pytest.raises(UsageError, match="broken by an upgrade"):
        check_installed("a/b", {"heavy_module": "heavy"})
