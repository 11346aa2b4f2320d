import re
import runpy
from pathlib import Path

import pytest

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.mark.parametrize("script", ["demo.py", "example_controlnet.py"])
def test_the_example_matches_paddle(script, capsys, caplog):
    with caplog.at_level("WARNING", "p2o_ext"):  # Restores the level that the demo sets.
        status = runpy.run_path(str(TOOLS / script))["main"]()

    errors = list(map(float, re.findall(r"error against Paddle (\S+)", capsys.readouterr().out)))
    assert (status, len(errors)) == (0, 2)
    assert max(errors) < 1e-4
