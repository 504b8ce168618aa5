import os
import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest


@pytest.mark.slow
def test_the_demo_publishes_to_a_store_of_its_own_and_its_advice_works(tmp_path, store):
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    demo = subprocess.run(["shardwell", "demo"], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert demo.returncode == 0, demo.stderr
    shown, _, advice = demo.stdout.partition("Try next:\n")
    assert "redpajama/sample@1" in shown and "2,000 read: 2,000 kept" in shown
    assert "Published demo-clean/default@1" in shown and "dedup-near" in shown
    assert re.search(r"row \d+ of \S+\.json\.gz \(redpajama/sample@1\)\n +\S", shown)
    command = re.search(r"^4\. (.*)", shown, re.M)[1]
    assert subprocess.check_output(command, shell=True, env=env, text=True) in shown
    assert "fineweb-quality" in Path(unquote(re.search(r"file://(\S+)", shown)[1])).read_text()
    assert [line for line in demo.stderr.splitlines() if not line.endswith("...")] == []
    assert not store.exists()

    steps = [f"{step} --inline" if " sync " in step else step for step in advice.splitlines()[:-1]]
    followed = subprocess.run(
        ["bash", "-ec", "\n".join(steps)], env=env, cwd=tmp_path, capture_output=True, text=True
    )
    assert followed.returncode == 0, followed.stderr
    assert "Published redpajama/sample+gopher+dedup@1" in followed.stdout
