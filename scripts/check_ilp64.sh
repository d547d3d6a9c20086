#!/usr/bin/env bash
# Builds the extensions against a BLAS and LAPACK with 64-bit integers, and tests the solvers on
# them. Any arguments go to pytest instead. SciPy's wheels use 32-bit integers, so this redeclares
# its Cython interface with a 64-bit `blas_int`, bound to the ILP64 OpenBLAS in NumPy's wheel.
# Needs Linux and a `python` with setuptools, Cython and the test extra's packages.
set -euo pipefail
source "$(dirname "$0")/copy_checkout.sh"

site_packages=$(python -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
mkdir -p scipy/linalg
touch scipy/__init__.pxd scipy/linalg/__init__.pxd
for interface in cython_blas cython_lapack; do
    sed -E 's/\bint\b/long long/g; s/^cdef (.*) (\w+)\(/cdef extern \1 \2 "scipy_\2_64_"(/' \
        "$site_packages/scipy/linalg/$interface.pxd" >"scipy/linalg/$interface.pxd"
done

openblas=$(echo "$site_packages"/numpy.libs/libscipy_openblas64_*.so)
LDFLAGS="-Wl,--no-as-needed $openblas -Wl,-rpath,$(dirname "$openblas")" \
    python setup.py --quiet build_ext --inplace --parallel 2
rm -r scipy
nm --dynamic --undefined-only lssvm_fast/_native/lapack*.so | grep scipy_dgemm_64_

(($#)) || set -- tests/{solvers,prediction}
python -m pytest --quiet "$@"
