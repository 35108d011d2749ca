"""Seeds for the random tests that cost the most."""

import pytest


def seeds(quick, total):
    """Returns so many parameters, of which `make test` takes the first few and `make long` the rest."""
    return [pytest.param(seed, marks=[] if seed < quick else [pytest.mark.long]) for seed in range(total)]
