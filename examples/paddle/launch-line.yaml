# The same job, as the line that would be run on each host.
name: paddle
command: python -m paddle.distributed.launch --nnodes 2 --nproc_per_node 2 train.py
