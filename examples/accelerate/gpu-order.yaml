# Local rank 0 gets GPU 6, local rank 1 gets GPU 7, and so on.
name: gpu-order
hosts: 2
gpu_ids: 6,7,5,4,3,2,1,0
conda: train
precheck: [ninja --version]
command: accelerate launch --config_file configs/multi_gpu.yaml train.py
