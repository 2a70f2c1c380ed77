# With ms-swift in your shell's environment. Words after -- override the flags below:
#   ctl run examples/swift/job.yaml -- --model /models/mine
# For a model split over pairs of GPUs, add `gpus: 8` and put NPROC_PER_NODE=4 before `swift`.
name: swift-sft
command: |
  NNODES=2 swift sft \
    --model Qwen/Qwen2.5-0.5B-Instruct \
    --dataset chats.jsonl \
    --tuner_type lora \
    --num_train_epochs 1 \
    --output_dir output
