"""The results of torch's collectives and messages."""

import threading

import pytest
import torch
import torch.distributed as dist
from ranks import PATIENCE
from torch.distributed import ReduceOp
from torch_ranks import IS_TORCH_2, in_group

import tutti

DTYPES = [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8, torch.uint8, torch.int16]
DTYPES += [torch.int32, torch.int64, torch.bool, torch.complex64]

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated")


class Foreign(torch.Tensor):
    """A subclass takes the way of a CUDA tensor, through a copy."""


LAYOUTS = {
    "contiguous": torch.clone,
    "strided": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
    "foreign": lambda tensor: tensor.clone().as_subclass(Foreign),
}


def same(actual, expected):
    actual = torch.stack(actual) if isinstance(actual, list) else actual
    torch.testing.assert_close(actual.as_subclass(torch.Tensor), expected, rtol=0, atol=0)


def check_collectives(rank, size, dtype, laid_out, async_op):
    rows = torch.randint(0, 4, (size, size, 2, 3), generator=torch.Generator().manual_seed(1)).to(dtype)
    total, root = rows.sum(0).to(dtype), size - 1

    def run(collective, *arguments):
        work = collective(*arguments, async_op=async_op)
        assert work.wait() if async_op else work is None

    def blanks(count):
        return [laid_out(torch.zeros_like(rows[0, 0])) for _ in range(count)]

    mine, own_rows = laid_out(rows[rank, 0]), [laid_out(row) for row in rows[rank]]
    run(dist.all_gather, gathered := blanks(size), mine)
    same(gathered, rows[:, 0])
    run(dist.all_to_all, gathered, own_rows)
    same(gathered, rows[:, rank])
    run(dist.all_reduce, data := laid_out(rows[rank, 0]))
    same(data, total[0])
    run(dist.all_reduce_coalesced, several := [laid_out(row) for row in rows[rank]])
    same(several, total)
    if dtype.is_complex and not IS_TORCH_2:
        return
    run(dist.broadcast, data := laid_out(rows[rank, 0]), root)
    same(data, rows[root, 0])
    run(dist.reduce, data := laid_out(rows[rank, 0]), root)
    same(data, total[0] if rank == root else rows[rank, 0])
    run(dist.gather, mine, gathered if rank == root else None, root)
    same(gathered, rows[:, 0 if rank == root else rank])
    run(dist.scatter, data, own_rows if rank == root else None, root)
    same(data, rows[root, rank])
    run(dist.reduce_scatter, data, own_rows)
    same(data, total[rank])
    run(dist.reduce_scatter_tensor, data, whole := laid_out(rows[rank].flatten(0, 1)))
    same(data, total[rank])
    run(dist.all_to_all_single, exchanged := laid_out(torch.zeros_like(whole)), whole)
    same(exchanged, rows[:, rank].flatten(0, 1))
    run(dist.all_gather_into_tensor, whole, mine)
    same(whole, rows[:, 0].flatten(0, 1))
    run(dist.all_gather_coalesced, lists := [blanks(size) for _ in range(size)], own_rows)
    same([torch.stack(outputs) for outputs in lists], rows)
    run(dist.barrier)


def check_operators(rank, size):
    values = torch.arange(1, size + 1)
    for op, expected in [
        (ReduceOp.PRODUCT, values.prod()),
        (ReduceOp.MIN, 1),
        (ReduceOp.MAX, size),
        (ReduceOp.BAND, 0),
        (ReduceOp.BOR, 3),
        (ReduceOp.BXOR, 0),
    ]:
        dist.all_reduce(value := torch.tensor(rank + 1), op)
        assert value == expected, op
    dist.all_reduce(mean := torch.tensor([rank + 0.5], requires_grad=True), ReduceOp.AVG)
    assert mean.item() == size / 2


def check_uneven_forms(rank, size):
    lengths = [(other + 2) % 3 for other in range(size)]
    dist.all_gather(rows := [torch.empty(length) for length in lengths], torch.full([lengths[rank]], rank + 1.0))
    assert [row.tolist() for row in rows] == [[other + 1] * length for other, length in enumerate(lengths)]
    dist.reduce_scatter(mine := torch.empty(lengths[rank]), rows)
    same(mine, rows[rank] * size)
    received = torch.empty(size * lengths[rank], 2)
    dist.all_to_all_single(received, torch.full([sum(lengths), 2], float(rank)), [lengths[rank]] * size, lengths)
    assert received[:, 1].tolist() == [other for other in range(size) for _ in range(lengths[rank])]
    dist.all_gather_object(objects := [None] * size, {"rank": "x" * rank})
    assert objects == [{"rank": "x" * other} for other in range(size)]
    dist.all_reduce(sparse := torch.eye(size)[: rank + 1].sum(0).to_sparse())
    same(sparse.to_dense(), torch.arange(size, 0.0, -1))


def check_views_of_one_tensor(rank, size):
    whole = torch.full([size], float(rank))
    dist.all_gather_into_tensor(whole, whole[rank : rank + 1])
    dist.reduce_scatter_tensor(whole[rank : rank + 1], whole)
    assert whole.tolist() == [other * size if other == rank else other for other in range(size)]


def check_messages(rank, size):
    ahead, behind = (rank + 1) % size, (rank - 1) % size
    for length in (0, 3, 500_000):
        sent, received = torch.full([length], rank), LAYOUTS["strided"](torch.full([length], -1))
        for work in dist.batch_isend_irecv(
            [dist.P2POp(dist.isend, sent, ahead), dist.P2POp(dist.irecv, received, behind)]
        ):
            work.wait()
        same(received, torch.full([length], behind))
    tags = [0, 7, 1000, 1000, 7, 0]
    sends = [dist.isend(torch.tensor(number), ahead, tag=tag) for number, tag in enumerate(tags)]
    for tag, number in [(1000, 2), (7, 1), (7, 4), (1000, 3), (0, 0), (0, 5)]:
        assert dist.recv(value := torch.tensor(-1), behind, tag=tag) == behind
        assert value == number
    for work in sends:
        work.wait()
    dist.group.WORLD.monitored_barrier()


def check_futures(rank, size):
    """Nobody waits for the works, and one callback waits for a collective of its own."""
    called = threading.Event()

    def add_again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    strided = LAYOUTS["strided"](torch.ones(100_000))
    future = dist.all_reduce(strided, async_op=True).get_future().then(add_again)
    future.add_done_callback(lambda _: called.set())
    assert called.wait(PATIENCE)
    same(future.value(), torch.full([100_000], float(size * size)))


def check_order(rank, size):
    """Only the last of these is waited for."""
    tensors = [LAYOUTS["strided"](torch.ones(9)) for _ in range(50)]
    for tensor in tensors:
        dist.all_reduce(tensor, async_op=True)
    dist.barrier()
    same(tensors, torch.full([50, 9], float(size)))


def check_refusals(rank, size):
    for message, call in {
        "can't hold 2 for each": lambda: dist.all_gather_into_tensor(torch.ones(2), torch.ones(2)),
        "dtypes torch.int32 and torch.float32": lambda: dist.all_gather_into_tensor(
            torch.ones(size), torch.ones(1).int()
        ),
        "band does not apply to float32": lambda: dist.all_reduce(torch.ones(2), ReduceOp.BAND),
        "don't share": lambda: dist.all_to_all_single(torch.ones(9), torch.ones(9), [1] * size, [1] * size),
        "only all_reduce takes a sparse": lambda: dist.broadcast(torch.ones(2).to_sparse(), 0),
    }.items():
        with pytest.raises(tutti.ArgumentError, match=message):
            call()
    with pytest.raises(NotImplementedError, match="any source"):
        dist.recv(torch.ones(1))


def check_subgroups(rank, size):
    ends = dist.new_group([0, size - 1])
    if rank in (0, size - 1):
        dist.broadcast(value := torch.tensor(rank), size - 1, ends)
        assert value == size - 1
        dist.destroy_process_group(ends)


def test_every_collective_on_every_dtype_and_layout():
    def body(rank, size):
        for dtype in DTYPES:
            check_collectives(rank, size, dtype, torch.clone, async_op=False)
        for laid_out in LAYOUTS.values():
            for async_op in (False, True):
                check_collectives(rank, size, torch.float32, laid_out, async_op)

    in_group(3, body)


@pytest.mark.parametrize(
    "check",
    [
        check_operators,
        check_uneven_forms,
        check_views_of_one_tensor,
        check_messages,
        check_futures,
        check_order,
        check_refusals,
        check_subgroups,
    ],
)
def test_on_three_ranks(check):
    in_group(3, check)


def test_ranks_on_different_hosts_need_no_more_than_the_store():
    def body(rank, size):
        check_collectives(rank, size, torch.float32, torch.clone, async_op=True)
        check_messages(rank, size)
        dist.all_reduce(torch.ones(1))
        dist.all_gather_object(transports := [""] * size, dist.group.WORLD.communicator.last_call().transports)
        assert transports[2] == "tcp"

    in_group(3, body, hosts=["a", "a", "b"])


def test_the_module_takes_tensors_through_dlpack():
    world = tutti.Communicator.from_exchange(0, 1, list)
    world.allreduce(torch.ones(3, dtype=torch.bfloat16), result := torch.zeros(3, dtype=torch.bfloat16))
    assert result.tolist() == [1, 1, 1]
