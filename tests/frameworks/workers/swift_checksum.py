"""An ms-swift plugin: each rank prints what ms-swift makes of its place, and its final weights."""

from unittest import mock

import swift.utils
from swift.utils import env
from transformers import Trainer

train = Trainer.train


def train_and_report(self, *arguments, **options):
    result = train(self, *arguments, **options)
    trained = (weights for weights in self.model.parameters() if weights.requires_grad)
    print(f"checksum {sum(weights.abs().sum().item() for weights in trained):.6f}")
    # There are no GPUs to count, so count those that CUDA would show.
    visible = len(env.os.environ["CUDA_VISIBLE_DEVICES"].split(","))
    with mock.patch.object(swift.utils, "get_device_count", return_value=visible):
        print(f"place {env.get_dist_setting()} {env.get_node_setting()} {env.is_mp()}")
    return result


Trainer.train = train_and_report
