# With PyTorch in your shell's environment: ctl run --local examples/ddp/job.yaml
name: ddp
hosts: 4
gpus: 0
ranks_per_host: 2
command: python train.py
