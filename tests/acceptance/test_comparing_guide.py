from tests.support.guides import run_guide
from tests.support.harness import ROOT


def test_the_guide_prints_what_it_shows(shell):
    (shell.folder / "examples").symlink_to(ROOT / "examples")
    assert all(run_guide(shell, "comparing.md"))
