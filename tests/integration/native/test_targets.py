"""The counting kernels compile to vector instructions for both kinds of processor, whichever one runs the tests."""

import re
import subprocess
import sys

import pytest

TARGETS = {
    "x86-64": (["x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2"], r"vpmovmskb\s+%ymm", r"vpextrb"),
    "ARM": (["aarch64-unknown-linux-gnu", "generic"], r"addp\s+v\d+\.16b", r"umov\s+w\d+, v\d+\.b"),
}


@pytest.mark.parametrize(("target", "whole_vector", "single_byte"), TARGETS.values(), ids=TARGETS)
@pytest.mark.slow
@pytest.mark.long
def test_blocks_are_not_handled_byte_by_byte(target, whole_vector, single_byte):
    command = [sys.executable, "-m", "cluster.native.compiler", "cluster.text.kernels", "--assembly", *target]
    assembly = subprocess.check_output(command, text=True)
    assert len(re.findall(whole_vector, assembly)) > 10
    assert not re.findall(single_byte, assembly)
