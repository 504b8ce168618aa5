"""Every built-in step, held to the contract."""

from shardwell.recipes.registry import built_in
from tests.steps.contract import StepContract
from tests.support.recipes import step, sync, write_recipe


class TestWhere(StepContract):
    use, keys = "where", {"expr": "length(text) > 1"}


class TestSelect(StepContract):
    use, keys = "select", {"columns": ["id"]}


class TestPython(StepContract):
    use, keys = "python", {"function": "mine.py:odd", "columns": {"half": "int64"}}
    files = {
        "mine.py": "def odd(row):\n    return row | {'half': row['id'] // 2} if row['id'] % 2 else None\n"
    }


class TestExclude(StepContract):
    use, keys, files = "exclude", {"file": "ids.txt", "column": "id"}, {"ids.txt": "1\n203\n"}


class TestHoldout(StepContract):
    use, keys = "holdout", {"fraction": 0.5, "by": "id"}


class TestGopherQuality(StepContract):
    use = "gopher-quality"


class TestGopherRepetition(StepContract):
    use = "gopher-repetition"


class TestC4(StepContract):
    use = "c4"


class TestFinewebQuality(StepContract):
    use = "fineweb-quality"


class TestPii(StepContract):
    use = "pii"


class TestDedupExact(StepContract):
    use = "dedup-exact"


class TestDedupNear(StepContract):
    use = "dedup-near"


class TestDecontaminate(StepContract):
    use, keys = "decontaminate", {"against": ["benchmark"]}

    def prepare(self, folder):
        sync(write_recipe(folder, "benchmark", step("where", expr="id = 1"), source="rows"))


def test_no_step_is_left_out():
    assert {contract.use for contract in StepContract.__subclasses__()} >= set(built_in())
