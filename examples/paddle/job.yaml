# With no `hosts`, PADDLE_TRAINER_ENDPOINTS in your shell gives them, if it is set.
name: paddle
launcher: paddle
command: python train.py
