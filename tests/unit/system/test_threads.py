import threading

import pytest

from cluster.system.threads import ahead


@pytest.mark.parametrize("size", [0, 1, 5])
def test_results_come_in_order(size):
    assert list(ahead(map(str, range(size)))) == list(map(str, range(size)))


def test_the_next_call_is_under_way_but_not_waited_for_by_a_caller_that_stops():
    started, release = [threading.Event() for _ in range(3)], threading.Event()

    def work(number):
        started[number].set()
        return not number or release.wait()

    results = ahead(map(work, range(3)))
    assert next(results)
    assert started[1].wait(10)
    results.close()
    release.set()
    assert not started[2].is_set()


def test_an_error_comes_in_its_turn():
    results = ahead(map(int, ["1", "x"]))
    assert next(results) == 1
    with pytest.raises(ValueError, match="'x'"):
        next(results)
