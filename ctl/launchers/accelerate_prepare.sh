# shellcheck shell=bash
# Runs the real accelerate on a command that only records its environment, then exports that.
# $__flags is an array of the user's flags, and $__least the fewest processes that they allow.
# The record holds secrets, so its file is unlinked before anything is written to it.
__record=$(mktemp)
exec 9<>"$__record"
rm "$__record"
__use_cpu=${ACCELERATE_USE_CPU-}
# shellcheck disable=SC2016,SC2154
if ! __said=$(env -u RANK -u LOCAL_RANK -u WORLD_SIZE "$MUSTER_PYTHON" -m accelerate.commands.launch \
  "${__flags[@]}" --num_machines 1 --machine_rank 0 --gpu_ids all --rdzv_backend static --max_restarts 0 \
  --num_processes $((MUSTER_RANKS_PER_HOST > __least ? MUSTER_RANKS_PER_HOST : __least)) \
  --main_process_port 0 --no_python \
  /bin/sh -c '[ "${LOCAL_RANK:-0}" != 0 ] || env -0 >"$0"' "/proc/$$/fd/9" 2>&1); then
  echo "$__said" >&2
  exit 1
fi
__alone=$((MUSTER_NUM_MACHINES * MUSTER_RANKS_PER_HOST == 1))
__grouped=0
while IFS= read -r -d '' __entry; do
  [[ $__entry != LOCAL_RANK=* ]] || __grouped=1
  [[ ! $__entry =~ ^[A-Za-z][A-Za-z0-9_]*= ]] || export "${__entry?}"
done <&9
[ -z "$__use_cpu" ] || export ACCELERATE_USE_CPU=$__use_cpu
if ((__alone)); then
  ((__grouped)) || export MUSTER_ALONE=1
elif ((MUSTER_GPUS_PER_HOST == 0)) && [ "${ACCELERATE_USE_DEEPSPEED-}" != true ]; then
  # Without this, workers with no device each train alone, and say nothing.
  export ACCELERATE_USE_CPU=true
fi
