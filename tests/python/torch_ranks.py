"""Runs a function on the ranks of a torch process group."""

import contextlib
import os
import tempfile
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import PATIENCE, on_processes

import tutti.torch  # noqa: F401

IS_TORCH_2 = torch.__version__ >= "2"

# Every optimizer imports this, which takes seconds. The ranks are forked, and inherit it.
with contextlib.suppress(ImportError):
    import torch._dynamo


def in_group(size, body, exit_codes=None, hosts=None):
    """Call body(rank, size) on each rank of a default group of the backend tutti."""
    with tempfile.TemporaryDirectory() as folder:

        def run(rank):
            if hosts:
                os.environ["TUTTI_HOST"] = hosts[rank]
            torch.set_num_threads(1)
            place = f"file://{folder}/store"
            dist.init_process_group("tutti", place, timedelta(seconds=PATIENCE), size, rank)
            body(rank, size)
            if dist.is_initialized():
                dist.destroy_process_group()

        on_processes(size, run, exit_codes)
