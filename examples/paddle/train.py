"""A collective PaddlePaddle job, written for paddle.distributed.launch."""

import paddle
import paddle.distributed as dist


def main() -> None:
    dist.init_parallel_env()
    rank = dist.get_rank()
    print(f"trainer {rank} of {dist.get_world_size()}")

    paddle.seed(0)
    model = paddle.DataParallel(paddle.nn.Linear(8, 1))
    optimizer = paddle.optimizer.SGD(learning_rate=0.05, parameters=model.parameters())
    # Each rank has data of its own, so equal weights show that gradients were shared.
    paddle.seed(1 + rank)
    for _ in range(20):
        inputs = paddle.randn([32, 8])
        paddle.nn.functional.mse_loss(model(inputs), inputs.sum(1, keepdim=True)).backward()
        optimizer.step()
        optimizer.clear_grad()
    print(f"checksum {sum(float(weights.sum()) for weights in model.parameters()):.6f}")
    dist.barrier()


if __name__ == "__main__":
    main()
