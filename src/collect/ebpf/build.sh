#!/bin/sh
# Builds the eBPF object into $1, or beside its source. The committed one is from clang 14.
set -eu
output=$(realpath "${1:-$(dirname "$0")/stalls.bpf.o}")
cd "$(dirname "$0")"
"${CLANG:-clang-14}" -target bpfel -O2 -Wall -Werror -fno-ident -c stalls.bpf.c -o "$output"
