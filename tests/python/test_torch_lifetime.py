"""How groups begin, fail and end."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE
from torch_ranks import in_group

import tutti
from tutti.torch.rendezvous import meet

EXAMPLE = Path(__file__).parents[2] / "examples" / "python" / "train.py"


def test_a_dead_rank_is_named_by_every_kind_of_wait():
    def body(rank, size):
        groups = [dist.new_group() for _ in range(3)]
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2), process_group=groups[0])
        dist.barrier()
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        for wait, words in [
            (lambda: model(torch.ones(2)).sum().backward(), r"rank 2 \(pid"),
            (lambda: dist.all_reduce(torch.ones(2), group=groups[1]), r"rank 2 \(pid"),
            (lambda: dist.barrier(groups[2], async_op=True).get_future().wait(), r"rank 2 \(pid"),
            (lambda: dist.recv(torch.ones(2), 2), "from rank 2"),
        ]:
            with pytest.raises(RuntimeError, match=words):
                wait()

    in_group(3, body, exit_codes=[0, 0, -signal.SIGKILL])


def test_time_outs_and_aborts_end_waits_for_a_rank_that_never_comes():
    def body(rank, size):
        waited, watched, aborted, polled, monitored = (dist.new_group() for _ in range(5))
        if rank == 0:
            for group in (waited, watched):
                group.set_timeout(timedelta(seconds=0.3))
            with pytest.raises(tutti.TimedOutError, match="after 0.3 s"):
                dist.all_reduce(torch.ones(2), group=waited)
            with pytest.raises(RuntimeError, match="timed out after 0.3 s"):
                dist.all_reduce(torch.ones(2), group=watched, async_op=True).get_future().wait()
            message = dist.irecv(torch.ones(2), 1, aborted)
            numbered = dist.irecv(torch.ones(2), 1, aborted, tag=1000)
            threading.Timer(0.2, aborted.abort).start()
            for wait in (
                lambda: dist.barrier(aborted),
                message.wait,
                numbered.wait,
                lambda: dist.recv(torch.ones(2), 1, aborted, tag=5),
            ):
                with pytest.raises(tutti.Error, match="aborted"):
                    wait()
            with pytest.raises(tutti.TimedOutError, match="Rank 1 failed to pass"):
                monitored.monitored_barrier(timedelta(seconds=0.1))
            work = dist.barrier(polled, async_op=True)
            with pytest.raises(tutti.TimedOutError):
                work.wait(timedelta(seconds=0.1))
            assert not work.is_completed()
        dist.barrier()
        (work if rank == 0 else dist.barrier(polled, async_op=True)).wait()

    in_group(2, body)


def test_forked_workers_of_a_data_loader_do_no_harm():
    def body(rank, size):
        pending = dist.irecv(last := torch.zeros(1), 1 - rank)
        dist.barrier(async_op=True).get_future().wait()
        for _ in range(2):
            for batch in torch.utils.data.DataLoader(torch.ones(4), batch_size=2, num_workers=2):
                dist.all_reduce(batch)
                assert batch.tolist() == [2, 2]
        dist.send(torch.ones(1), 1 - rank)
        assert pending.wait() and last == 1

    in_group(2, body)


def test_a_group_can_be_destroyed_with_a_call_that_never_ends():
    def body(rank, size):
        # One after the other, these would outlast the test's patience.
        for tag in range(64):
            dist.irecv(torch.ones(1), 1 - rank, tag=tag)
        dist.destroy_process_group()

    in_group(2, body)


def test_ranks_meet_whatever_earlier_attempts_have_left_in_the_store():
    store = dist.HashStore()

    def attempt(rank, delay, timeout):
        time.sleep(delay)
        return meet(store, rank, 3, timeout, tutti.Context()).rank

    with ThreadPoolExecutor(3) as pool:
        for present in ([0, 1], [1, 2], [0]):
            for outcome in [pool.submit(attempt, rank, 0, 0.2) for rank in present]:
                assert "did not join the group within 0.2 s" in str(outcome.exception())
            for delays in ([0.1, 0, 0], [0, 0.1, 0]):
                assert list(pool.map(attempt, range(3), delays, [PATIENCE] * 3)) == [0, 1, 2]


def test_a_grown_group_meets_in_a_used_store():
    store = dist.HashStore()

    def attempt(rank, size):
        time.sleep(0.1 if rank == 0 else 0)
        return meet(store, rank, size, PATIENCE, tutti.Context()).size

    with ThreadPoolExecutor(3) as pool:
        for size in (2, 3):
            assert list(pool.map(attempt, range(size), [size] * size)) == [size] * size


def test_the_example_under_torchrun_survives_a_restart_and_exits_with_a_message_pending(tmp_path):
    script = tmp_path / "restarted.py"
    script.write_text(f"""
import os, runpy, torch, torch.distributed as dist, tutti.torch
if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
    dist.init_process_group("tutti")
    if dist.get_rank() == 1:
        os._exit(1)
    dist.barrier()
dist.destroy_process_group = lambda: dist.irecv(torch.ones(1), 1 - dist.get_rank()).get_future()
runpy.run_path({str(EXAMPLE)!r}, run_name="__main__")
""")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--max_restarts=1"]
    # Without these two, torchrun 1.13 fails on Python 3.11.
    torchrun += ["--redirects=1", "--tee=1"]
    rendezvous = ["--rdzv_backend=static", "--master_addr=127.0.0.1", f"--master_port={free_port()}"]
    outcome = subprocess.run(
        [*torchrun, *rendezvous, "--monitor_interval=0.2", script],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
        check=False,
    )
    assert outcome.returncode == 0, outcome.stderr
    losses = [float(line.split()[-1]) for line in outcome.stdout.splitlines() if "loss" in line]
    assert losses[-1] < losses[0] / 2


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
