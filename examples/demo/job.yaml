# Needs only python3. Try it with: ctl run --local examples/demo/job.yaml
name: demo
hosts: 2
gpus: 0
ranks_per_host: 2
command: python3 train.py
