"""Runs loops that are easy to miscount, and checks what the hook would report of each."""

import contextlib
import gc
import math
import types
import warnings
import weakref
from unittest import mock

import torch
from torch.distributed.optim import ZeroRedundancyOptimizer

from muster_hook import progress, scalars

warnings.simplefilter("ignore")
torch.distributed.init_process_group("gloo")
CASES = []
case = CASES.append


def reported():
    return progress.sample().get("progress", {})


def weights(count=1):
    made = [torch.nn.Parameter(torch.ones(3)) for _ in range(count)]
    for weight in made:
        weight.grad = torch.ones(3)
    return made


def sgd(parameters=None):
    return torch.optim.SGD(parameters or weights(), lr=0.1)


def steps(optimizer, count):
    for _ in range(count):
        optimizer.step()
    return optimizer


@case
def a_load_is_not_timed_as_a_step():
    assert progress.steps_taken() == 0, "this must be the process's first case"
    steps(restored_adam(7), 2)
    assert reported()["timed_steps"] == 1
    return 9


@case
def several_optimizers():
    optimizers = [sgd(), sgd(), sgd()]
    for _ in range(4):
        for optimizer in optimizers:
            optimizer.step()
    return 4


@case
def a_new_optimizer_for_each_step():
    for _ in range(3):
        sgd().step()
    return 3


@case
def one_optimizer_inside_another():
    steps(ZeroRedundancyOptimizer(weights(), torch.optim.Adam), 3)
    return 3


@case
def a_subclass_that_calls_its_parent():
    class Clipped(torch.optim.SGD):
        def step(self):
            super().step()

    steps(Clipped(weights(), lr=0.1), 3)
    return 3


@case
def a_step_that_raises():
    optimizer = steps(sgd(), 2)
    with contextlib.suppress(ZeroDivisionError):
        optimizer.step(lambda: 1 / 0)
    optimizer.step()
    return 3


@case
def optimizers_in_backward():
    optimizers = {weight: sgd([weight]) for weight in weights(5)}
    for weight in optimizers:
        weight.register_post_accumulate_grad_hook(lambda each: optimizers[each].step())
    for _ in range(3):
        sum(optimizers).sum().backward()
    return 3


@case
def steps_that_the_scaler_skips():
    (weight,) = weights()
    optimizer, scaler = sgd([weight]), torch.amp.GradScaler("cpu")
    for factor in (1, math.inf, 1, 1):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    return 3


def restored_adam(step):
    """Like torch.distributed.checkpoint, it takes a step to make the state that it then loads."""
    optimizer = steps(torch.optim.Adam(weights(2)), 1)
    saved = optimizer.state_dict()
    saved["state"][0]["step"] = saved["state"][1]["step"] = torch.tensor(float(step))
    optimizer.load_state_dict(saved)
    return optimizer


@case
def a_restored_optimizer():
    taken = progress.steps_taken()
    steps(restored_adam(1000), 2)
    assert progress.steps_taken() == taken + 3
    return 1002


@case
def nothing_is_kept_alive():
    (weight,) = weights()
    optimizer = steps(torch.optim.Adam([weight]), 2)
    loss = weight.sum()
    scalars.Reader().read(loss, progress.set_loss)
    references = [weakref.ref(each) for each in (weight, optimizer, loss)]
    del weight, optimizer, loss
    gc.collect()
    assert [each() for each in references] == [None] * 3
    return 2


class PretendGpu(torch.overrides.TorchFunctionMode):
    """Makes some tensors seem to be on a GPU, and records every call that is made on them."""

    # None of these waits for a GPU.
    HARMLESS = frozenset({"is_cpu", "is_cuda", "device", "numel", "detach", "to, not blocking"})

    def __init__(self, *tensors):
        super().__init__()
        self.tensors, self.calls = list(tensors), []
        self.has_caught_up = self.is_capturing = False

    def __torch_function__(self, function, _, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not any(args[0] is tensor for tensor in self.tensors if args):
            return function(*args, **kwargs)
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__
        self.calls.append(name + ", not blocking" * bool(kwargs.get("non_blocking")))
        if name in ("is_cpu", "is_cuda"):
            return name == "is_cuda"
        result = function(*args, **kwargs)
        if name == "detach":
            self.tensors.append(result)
        return result.clone() if name == "to" else result

    @contextlib.contextmanager
    def in_use(self):
        def query():
            assert not self.is_capturing
            return self.has_caught_up

        # This event has no way to be waited for.
        event = types.SimpleNamespace(record=lambda _: None, query=query)
        cuda = {
            "Event": lambda: event,
            "current_stream": lambda _: None,
            "is_initialized": lambda: True,
            "is_current_stream_capturing": lambda: self.is_capturing,
        }
        with mock.patch.multiple(torch.cuda, **cuda), self:
            yield self
        assert set(self.calls) <= self.HARMLESS, self.calls


class Idle(torch.optim.Optimizer):
    """It touches no tensor, so any call on one is the hook's."""

    def __init__(self):
        super().__init__(weights(), {})

    def step(self):
        pass


@case
def a_loss_on_the_gpu_is_read_once_it_has_arrived():
    loss, reader, got = torch.tensor(1.5), scalars.Reader(), []
    with PretendGpu(loss).in_use() as gpu:
        gpu.is_capturing = True
        reader.read(loss, got.append)
        assert "to, not blocking" not in gpu.calls
        gpu.is_capturing = False
        for _ in range(3):
            reader.read(loss, got.append)
        assert (got, gpu.calls.count("to, not blocking")) == ([], 1)
        gpu.has_caught_up = gpu.is_capturing = True
        reader.collect()
        assert got == []
        gpu.is_capturing = False
        reader.collect()
    assert got == [1.5]


@case
def a_subclass_of_tensor_is_not_read():
    class Sharded(torch.Tensor):
        pass

    got = []
    scalars.Reader().read(torch.tensor(1.0).as_subclass(Sharded), got.append)
    assert got == []


@case
def a_restored_count_on_the_gpu():
    optimizer, count = Idle(), torch.tensor(500.0)
    optimizer.state[optimizer.param_groups[0]["params"][0]] = {"step": count}
    with PretendGpu(count).in_use() as gpu:
        steps(optimizer, 2)
        assert reported()["step"] == 2
        gpu.has_caught_up = True
        optimizer.step()
    return 503


@case
def a_step_in_a_cuda_graph_ends_the_count():
    optimizer = steps(Idle(), 3)
    with PretendGpu().in_use() as gpu:
        gpu.is_capturing = True
        optimizer.step()
    optimizer.step()
    assert "steps_per_second" not in reported()
    return 3


for run in CASES:
    progress.resume_at(0)
    expected = run()
    assert reported().get("step") == expected, (run.__name__, reported())
    gc.collect()
print(f"{len(CASES)} loops were counted")
