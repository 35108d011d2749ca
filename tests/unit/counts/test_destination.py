from contextlib import ExitStack

import pytest

from cluster.counts.destination import Destination, reserved
from cluster.options import Reading, Rule, Sizing
from cluster.results.committing import remove_result
from cluster.results.folders import NameTaken
from cluster.results.listing import list_results
from tests.support.stored import store

FILES = {"a": {"x": 1}}


def reserve(wanted, sizes=None):
    with ExitStack() as stack:
        destination, results = reserved(stack, wanted, Rule(), sizes, Reading(), Sizing())
        return destination, list(results)


def test_an_automatic_name_is_free_for_every_size_of_a_range():
    store("d-2", FILES)
    assert reserve(Destination(stem="d"))[1] == ["d"]
    assert reserve(Destination(stem="d"), range(1, 3))[1] == ["d-3-1", "d-3-2"]


@pytest.mark.parametrize("existed", [True, False])
def test_a_recorded_replace_holds_only_for_the_result_that_it_was_given_for(existed):
    if existed:
        store("r", FILES)
    recorded, _ = reserve(Destination(name="r", replace=True))
    assert reserve(recorded.overruled(None, None, False))[1] == ["r"]
    store("r", FILES, replace=True)
    with pytest.raises(NameTaken, match="stored after this job was submitted"):
        reserve(recorded.overruled(None, None, False))
    assert [summary.state for summary in list_results()] == ["ready"]
    assert reserve(recorded.overruled(None, None, True))[1] == ["r"]
    assert reserve(recorded.overruled(None, "other", False))[1] == ["other"]
    remove_result("r")
    assert reserve(recorded)[1] == ["r"]
