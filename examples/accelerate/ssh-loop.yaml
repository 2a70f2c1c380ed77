# In place of a loop that runs `accelerate launch` on each host over ssh.
#   ctl run examples/accelerate/ssh-loop.yaml --log-dir logs
name: instruct-tuning
hosts: [main1, sub1, sub2, sub3]  # This order is the machine rank.
master_port: 8888
conda: train
env:
  NCCL_DEBUG: INFO
  NCCL_IB_DISABLE: 1
command: accelerate launch --config_file configs/zero2.yaml train.py
