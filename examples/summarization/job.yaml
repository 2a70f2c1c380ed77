# One host, in the background, on one GPU or on several:
#   ctl submit examples/summarization/job.yaml --set gpu_ids=0,1 --set master_port=29510 -- --epochs 3
name: summarization
venv: .venv  # With torch, accelerate and transformers.
setup: export PYTHONPATH=$PWD/lib${PYTHONPATH:+:$PYTHONPATH}
command: accelerate launch train.py
