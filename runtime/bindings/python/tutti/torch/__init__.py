"""The backend "tutti" of torch.distributed, which importing this module registers.

import tutti.torch
torch.distributed.init_process_group("tutti")
"""

import functools
import os
from typing import Any

import torch
import torch.distributed as dist

import tutti
from tutti.torch.process_group import ProcessGroupTutti
from tutti.torch.rendezvous import meet

__all__ = ["ProcessGroupTutti", "register"]


@functools.cache
def _context_of(_process: int) -> tutti.Context:
    """All groups of a process share the library's threads. Each keeps torch's time-out in place of Tutti's."""
    return tutti.Context({"TUTTI_TIMEOUT": "0"})


def _create_group(group: Any, _options: object) -> ProcessGroupTutti:
    timeout = group.timeout.total_seconds()
    communicator = meet(group.store, group.group_rank, group.group_size, timeout, _context_of(os.getpid()))
    return ProcessGroupTutti(communicator, group.store, group.global_ranks_in_group)


def register() -> None:
    """Make "tutti" a backend. From 2.14 on, torch calls this itself when it first meets the name."""
    if hasattr(dist.Backend, "TUTTI"):
        return
    # Before 2.1, torch does not ask which devices a backend serves.
    devices: dict[str, Any] = {"devices": ["cpu", "cuda"]} if torch.__version__ >= "2.1" else {}
    dist.Backend.register_backend("tutti", _create_group, extended_api=True, **devices)


register()
