"""Times the hot loops and the linear fit, as whole public calls in float64, beside their peers.

    python benchmarks/hot_loops.py

The fraction of dgemm counts only a job's unavoidable multiply-adds: one triangle of a symmetric
result, and no exponentials. The last lines give what bounds the narrow cases on this machine.
"""

import numpy as np
from scipy.linalg.blas import dgemm
from tools import describe_machine, format_seconds, measure_best_time, print_row
from workloads import HOT_LOOPS, LINEAR_FITS

from lssvm_fast.parallel.threads import limit_threads, parallel_for, split_range


def measure_dgemm_rate(size=3000):
    A = np.random.default_rng(0).standard_normal((size, size)).T
    out = np.empty_like(A)
    return (
        2
        * size**3
        / measure_best_time(lambda: dgemm(1.0, A, A, c=out, overwrite_c=True), min_calls=3)
    )


def run_on_all_threads(task, array):
    with limit_threads():
        parallel_for(lambda part: task(array[part]), split_range(len(array), 2**21))


def print_memory_limits(size=5000**2):
    fill_time = measure_best_time(
        lambda: run_on_all_threads(lambda part: part.fill(1), np.empty(size))
    )
    print(f"Filling a new 5,000 x 5,000 array with a constant: {format_seconds(fill_time)}")
    array = np.ones(2 * size)
    read_time = measure_best_time(
        lambda: run_on_all_threads(lambda part: np.dot(part, part), array)
    )
    print(f"Reading memory: {array.nbytes / read_time / 1e9:.0f} GB/s")


def main():
    rate = measure_dgemm_rate()
    print(f"{describe_machine()}; dgemm {rate / 1e9:.0f} GFLOP/s\n")
    print_row(
        "job", "n", "d", "time", "peer", "its time", "ratio", "fraction of dgemm", header=True
    )
    for workload in HOT_LOOPS + LINEAR_FITS:
        peer = workload.peers[-1]
        our_time, peer_time = (
            measure_best_time(workload.create_call(implementation), 0.8, 3)
            for implementation in ("lssvm_fast", peer)
        )
        print_row(
            workload.job_name.replace("_", " "),
            f"{workload.n:,}",
            f"{workload.d:,}",
            format_seconds(our_time),
            peer,
            format_seconds(peer_time),
            f"{peer_time / our_time:.1f}×",
            f"{workload.flops / our_time / rate:.0%}" if workload.flops else "",
        )
    print()
    print_memory_limits()


if __name__ == "__main__":
    main()
