import pytest

from cluster.errors import ClusterError
from cluster.graph.loading import load


def test_the_traceback_of_a_file_that_fails_begins_in_that_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # restores the path, which loading extends
    (script := tmp_path / "job.py").write_text("1 / 0\n")
    with pytest.raises(ClusterError) as raised:
        load(str(script))
    frames = [line.strip() for line in str(raised.value).splitlines() if line.startswith("  File")]
    assert frames == [f'File "{script}", line 1, in <module>']
