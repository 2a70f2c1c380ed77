# With PyTorch in your shell's environment: ctl run --local examples/checkpoint/job.yaml
# Kill a rank while it runs, and it goes on from its last checkpoint.
name: checkpoint
hosts: 2
gpus: 0
ranks_per_host: 2
command: python train.py
restarts: 3
hang_timeout: 5m
