"""Turns off DeepSpeed's optional shared-memory all-reduce for CPUs.

It takes minutes to compile, and serves only ranks that are all on one machine.
"""

import sys


class Watcher:
    def find_spec(self, *_):
        if hasattr(module := sys.modules.get("deepspeed.comm.torch"), "build_shm_op"):
            module.build_shm_op = lambda: None


sys.meta_path.insert(0, Watcher())
