# The loop's body as it was, run once a host. Each host then has one log for all of its workers.
name: instruct-tuning
hosts: [main1, sub1, sub2, sub3]
master_port: 8888
launcher: host
setup: source ~/.bashrc && conda activate train
env:
  NCCL_DEBUG: INFO
  NCCL_IB_DISABLE: 1
command: |
  accelerate launch --config_file configs/zero2.yaml \
    --num_machines $MUSTER_NUM_MACHINES \
    --num_processes $((MUSTER_NUM_MACHINES * MUSTER_RANKS_PER_HOST)) \
    --machine_rank $MUSTER_MACHINE_RANK \
    --main_process_ip $MASTER_ADDR \
    --main_process_port $MASTER_PORT \
    train.py
