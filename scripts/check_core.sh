#!/usr/bin/env bash
# Builds the C core with warnings as errors, and checks it against naive loops, for each target
# named (by default, all). On an x86-64 Debian machine, this needs
#   apt-get install gcc clang gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user \
#       musl-tools gcc-mingw-w64-x86-64-win32 clang-tools-19 wine wine64
# Set CLANG_CL to use another clang-cl, of version 19 or later.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

flags=(-std=c11 -O3 -ffp-contract=fast -fno-math-errno -Wall -Wextra -Wpedantic -Wshadow -Werror)

build_checks() {
    "$@" "${flags[@]}" -Icsrc csrc/*.c tests/check_core.c -lm -o "$work/check.exe"
}

# The core is compiled for Microsoft's ABI, as in the Windows wheel. MinGW supplies the C library,
# whose headers need __GNUC__ and which has no stack cookie (/GS) and no __chkstk.
build_windows_checks() {
    "${CLANG_CL:-clang-cl-19}" --target=x86_64-pc-windows-msvc /c /O2 /Zl /GS- /Fo"$work/" -Icsrc \
        /imsvc /usr/x86_64-w64-mingw32/include /clang:-fgnuc-version=12 /clang:-fno-ms-compatibility \
        "${flags[@]/#//clang:}" csrc/*.c
    x86_64-w64-mingw32-gcc "${flags[@]}" -Icsrc tests/check_core.c "$work"/*.obj \
        -Wl,--defsym=__chkstk=___chkstk_ms,--undefined=___chkstk_ms,--defsym=_fltused=0 \
        -o "$work/check.exe"
}

run_checks() {
    printf '%-52s' "$target${1:+ ($*)}"
    "$@" "$work/check.exe"
}

(($#)) || set -- gcc clang aarch64 aarch64-clang musl one-lane windows
for target; do
    case $target in
    gcc | clang)
        build_checks "$target"
        run_checks
        run_checks qemu-x86_64 -cpu Nehalem # no AVX
        ;;
    aarch64)
        build_checks aarch64-linux-gnu-gcc -static
        run_checks qemu-aarch64
        ;;
    aarch64-clang)
        build_checks clang --target=aarch64-linux-gnu -static
        run_checks qemu-aarch64
        ;;
    musl)
        build_checks musl-gcc
        run_checks
        ;;
    one-lane) # what a compiler without vector types gets
        build_checks gcc -DLSSVM_ONE_LANE
        run_checks
        ;;
    windows)
        build_windows_checks
        export WINEPREFIX=$work/wine WINEDEBUG=-all
        run_checks wine
        wineserver --wait
        ;;
    *)
        echo "Unknown target: $target" >&2
        exit 2
        ;;
    esac
done
