"""Times each workload beside its peers; the ratios are in brackets.

pytest --benchmark-only [-k polarization] [--benchmark-autosave] [--benchmark-compare]
"""

import time

import pytest
from workloads import HOT_LOOPS, KERNEL_FITS, LINEAR_FITS


@pytest.mark.parametrize(
    ("workload", "implementation"),
    [
        pytest.param(workload, implementation, id=f"{workload.name}-{implementation}")
        for workload in HOT_LOOPS + LINEAR_FITS + KERNEL_FITS
        for implementation in ("lssvm_fast", *workload.peers)
    ],
)
@pytest.mark.benchmark(min_rounds=3, max_time=0.7)
def test_speed(benchmark, workload, implementation):
    benchmark.group = workload.name
    call = workload.create_call(implementation)
    time.sleep(0.12)  # OpenBLAS's threads spin this long after their last call
    call()  # a slow first call would leave too few rounds
    benchmark(call)
