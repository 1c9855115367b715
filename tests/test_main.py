import re
import subprocess
import sys

from fastknn import runtime_info

WITHOUT_EXTRAS = """
import runpy, sys
sys.modules.update(dict.fromkeys(["dask", "matplotlib", "pandas", "scipy", "sklearn", "tqdm"]))
runpy.run_module("fastknn", run_name="__main__")
"""


def test_the_demo_tells_a_consistent_story_with_numpy_alone():
    output = subprocess.run(
        [sys.executable, "-c", WITHOUT_EXTRAS], capture_output=True, text=True, check=True
    ).stdout

    def percent(name):
        return float(re.search(rf"^  {name} +([\d.]+)%", output, re.MULTILINE)[1])

    assert percent("lower estimate") < percent("Bayes error") < percent("upper bound")
    assert abs(percent("test error") - percent("Bayes error")) < 1
    assert round(percent("accuracy") + percent("test error"), 1) == 100
    assert runtime_info()["isa"] in output
    assert "rows a second" in output
