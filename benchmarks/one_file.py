"""One large file in each format that needs more than a cut at a line, with two workers beside one."""

from functools import partial

from benchmarks import places
from benchmarks.counting import two_places
from benchmarks.harness import Case

CASES = [
    Case(
        f"one-file/{text}",
        f"Two workers beside one, on {title}",
        partial(two_places, f"one-{text}", places.two_workers, "one worker", places.one_worker, **target),
    )
    for text, title, target in [
        ("zstd", "one .zst of many frames", {"faster": 1.3}),  # one worker already unpacks on a second thread
        ("bz2", "one .bz2 of one stream", {"faster": 1.5}),
        ("multistream", "one .bz2 of many streams", {"faster": 1.5}),
        ("csv", "one CSV file", {"faster": 1.3}),
        ("gzip", "one .gz, which stays in one task", {"within": 1.05}),
    ]
]
