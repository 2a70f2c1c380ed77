#!/usr/bin/env bash
# fuzz.sh SECONDS. Run it through ./dev, which builds the fuzzer.
set -euo pipefail

for seeds in tests/fuzz/corpus/*/; do
  target=$(basename "$seeds")
  found=build/fuzz/found/$target
  mkdir -p "$found"
  printf '\n==> %s. Add any input that fails to %s\n' "$target" "$seeds"
  MUSTER_FUZZ_TARGET=$target build/fuzz/bin/fuzzer -max_total_time="$1" -max_len=2048 -timeout=10 \
    -verbosity=0 -print_funcs=0 -print_final_stats=1 -artifact_prefix="$found-" "$found" "$seeds"
done
