from dataclasses import replace

import pytest

from cluster.counts.job import CountJob
from cluster.jobs.destination import Destination
from cluster.results.committing import remove_result
from cluster.results.folders import NameTaken
from cluster.results.listing import list_results
from tests.support.stored import store

FILES = {"a": {"x": 1}}


def reserve(wanted, ngram=None):
    with wanted.held(CountJob.of({"ngram": ngram})) as destination:
        return replace(destination, results={}), list(destination.results)


def test_an_automatic_name_is_free_for_every_size_of_a_range():
    store("d-2", FILES)
    assert reserve(Destination(stem="d"))[1] == ["d"]
    assert reserve(Destination(stem="d"), "1-2")[1] == ["d-3-1", "d-3-2"]


@pytest.mark.parametrize("existed", [True, False])
def test_a_recorded_replace_holds_only_for_the_result_that_it_was_given_for(existed):
    if existed:
        store("r", FILES)
    recorded, _ = reserve(Destination(name="r", may_replace=True))
    assert reserve(recorded.overruled(None, None, False))[1] == ["r"]
    store("r", FILES, replace=True)
    with pytest.raises(NameTaken, match="stored after this job was submitted"):
        reserve(recorded.overruled(None, None, False))
    assert [summary.state for summary in list_results()] == ["ready"]
    assert reserve(recorded.overruled(None, None, True))[1] == ["r"]
    assert reserve(recorded.overruled(None, "other", False))[1] == ["other"]
    remove_result("r")
    assert reserve(recorded)[1] == ["r"]
