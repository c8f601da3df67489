import pytest

from support import acutance


@pytest.mark.parametrize("value", ["[" * 25 + "]" * 25, f"[{'0, ' * 10_001}]", "&loop [*loop]"], ids=len)
def test_arguments_past_their_limits_are_refused(capsys, value):
    assert acutance("train", "restormer", "--network", "nets:Tiny", "--network.arguments", f"{{a: {value}}}") == 2
    assert "more than 10,000 values, or 20 levels" in capsys.readouterr().err
