#!/usr/bin/env bash
# Builds the extensions with AddressSanitizer and UBSan, in a temporary copy of the checkout,
# and runs the tests of the compiled code on them. Any arguments go to pytest instead.
# Needs Linux, gcc, and a `python` with setuptools, Cython and the test extra's packages.
set -euo pipefail
source "$(dirname "$0")/copy_checkout.sh"

# Full optimisation of the instrumented, unrolled loops would take minutes.
sed -i 's/"-O3", "-g0"/"-O1", "-g1"/' setup.py
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer"
CC=gcc CFLAGS=$flags LDFLAGS=$flags python setup.py --quiet build_ext --inplace

(($#)) || set -- tests/{native,kernels,prediction,solvers} tests/parallel/test_threads.py \
    tests/persistence/test_damaged_fields.py
# Python itself is not instrumented, and never frees all of its memory. Without --capture=sys,
# a report would be lost along with the process.
LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 UBSAN_OPTIONS=print_stacktrace=1 \
    PYTHONMALLOC=malloc python -m pytest --quiet --capture=sys "$@"
