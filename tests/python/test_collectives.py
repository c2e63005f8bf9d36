"""The results of calls on arrays, and the checks on their arguments."""

import array
import ctypes
import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from ranks import on_threads

import tutti


def blocking(world, name, *arguments, **options):
    assert getattr(world, name)(*arguments, **options) is None


def started(world, name, *arguments, **options):
    request = getattr(world.start(), name)(*arguments, **options)
    request.wait()
    assert request.test()


def persistent(world, name, *arguments, **options):
    assert getattr(world.prepare(), name)(*arguments, **options).schedule.startswith(name.removesuffix("v"))
    call = getattr(world.persistent(), name)(*arguments, **options)
    call.start()
    call.wait()


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__ = values.__dlpack__


@pytest.mark.parametrize("manner", [blocking, started, persistent])
@pytest.mark.parametrize(("size", "count"), [(1, 3), (2, 0), (3, 2), (3, 20_000)])
def test_every_collective(manner, size, count):
    rows = np.random.default_rng(1).integers(-99, 99, (size, size, count)).astype(np.float64)
    root = size - 1

    def body(world):
        rank, mine, own_rows = world.rank, rows[world.rank, 0], rows[world.rank]

        def check(name, source, expected, **options):
            output = None if expected is None else np.full(expected.shape, np.nan)
            manner(world, name, source, output, **options)
            assert_array_equal(output, expected, name)

        manner(world, "barrier")
        manner(world, "fanin", root)
        manner(world, "fanout", root)
        data = mine.copy()
        manner(world, "bcast", data, root)
        assert_array_equal(data, rows[root, 0])
        check("reduce", mine.copy(), rows[:, 0].max(0) if rank == root else None, op="max", root=root)
        check("allreduce", mine, rows[:, 0].sum(0) / size, op="avg")
        check("scan", mine, rows[: rank + 1, 0].sum(0))
        check("exscan", mine.copy(), rows[:rank, 0].sum(0) if rank else None)
        check("gather", mine, rows[:, 0] if rank == root else None, root=root)
        check("allgather", mine, rows[:, 0])
        check("scatter", own_rows if rank == root else None, rows[root, rank], root=root)
        check("reduce_scatter", own_rows, rows[:, rank].sum(0))
        check("alltoall", own_rows, rows[:, rank])

    on_threads(size, body)


@pytest.mark.parametrize("manner", [blocking, started, persistent])
def test_uneven_rows(manner):
    counts = np.array([1, 0, 2])

    def body(world):
        rank = world.rank
        mine, whole = np.full(counts[rank], rank + 1j), np.zeros(4, complex)
        manner(world, "allgatherv", mine, whole, counts, [3, 0, 0])
        assert_array_equal(whole, [2 + 1j, 2 + 1j, 0, 1j])
        manner(world, "reduce_scatterv", whole, mine, counts, [3, 0, 0])
        assert_array_equal(mine, np.full(counts[rank], 3 * (rank + 1j)))
        manner(world, "gatherv", mine, whole if rank == 1 else None, counts if rank == 1 else None, root=1)
        manner(world, "scatterv", -whole if rank == 1 else None, mine, counts if rank == 1 else None, root=1)
        assert_array_equal(mine, np.full(counts[rank], -3 * (rank + 1j)))
        received = np.zeros(3 * counts[rank], int)
        manner(world, "alltoallv", np.full(3, rank), received, counts, [counts[rank]] * 3)
        assert_array_equal(received, np.repeat([0, 1, 2], counts[rank]))

    on_threads(3, body)


def test_dtypes_and_kinds_of_buffer():
    def body(world):
        rank = world.rank
        for dtype in "bBhHiIlLqQefd":
            values = np.array([rank + 1, -rank]).astype(dtype)
            world.allreduce(values, op="min")
            assert_array_equal(values, [1, 0 if dtype.isupper() else -1], dtype)
        flags = np.array([True, rank == 1, False])
        world.allreduce(flags)
        assert flags.view(np.uint8).tolist() == [1, 1, 0]
        for dtype in ("i1", "u2", "f2", "i4", "f4", "i8", "f8"):
            pairs = np.array([(5 - rank, rank)], np.dtype([("value", dtype), ("index", "i4")], align=True))
            world.allreduce(pairs, op="minloc")
            assert pairs.tolist() == [(4, 1)]

        grid = np.full((2, 3), rank + 1.0)
        others = [array.array("i", [rank + 1]), (ctypes.c_double * 1)(rank + 1), bytearray([rank + 1])]
        for buffer in [*others, OnlyDLPack(grid), memoryview(grid[1])]:
            world.allreduce(buffer)
        assert [buffer[0] for buffer in others] == [3, 3, 3]
        assert grid.tolist() == [[3] * 3, [6] * 3]
        names = np.zeros(2, "U5")
        world.allgather(np.array(f"rank{rank}"), names)
        assert names.tolist() == ["rank0", "rank1"]
        text = bytearray(4)
        world.allgather(b"ab", text)
        assert text == b"abab"

    on_threads(2, body)


def read_only(values):
    values.flags.writeable = False
    return values


REFUSALS = {
    "the input holds float64, but the output holds float32": lambda w: w.allreduce(np.ones(2), np.ones(2, "f")),
    "the output has 3 elements, but .* needs 2": lambda w: w.allreduce(np.ones(2), np.ones(3)),
    r"shape \(2, 3\), but the output has \(3, 2\)": lambda w: w.allreduce(np.ones((2, 3)), np.ones((3, 2))),
    "the input is not contiguous": lambda w: w.allgather(np.ones(4)[::2], np.ones(2)),
    "the output is not contiguous": lambda w: w.allgather(np.ones(4), OnlyDLPack(np.ones((2, 2)).T)),
    "takes the result, is read-only": lambda w: w.allreduce(read_only(np.ones(2))),
    "the array is read-only": lambda w: w.bcast(b"text"),
    "can't lend its memory": lambda w: w.bcast(OnlyDLPack(read_only(np.ones(2)))),
    "is a list, which has neither": lambda w: w.allreduce([1, 2]),
    "the output is a NoneType": lambda w: w.gather(np.ones(2), None),
    "holds Python objects": lambda w: w.bcast(np.array([{}])),
    "band does not apply to float64": lambda w: w.allreduce(np.ones(2), op="band"),
    "max does not apply to complex128": lambda w: w.allreduce(np.ones(2, complex), op="max"),
    "sum does not apply to 8-byte elements that are not native": lambda w: w.allreduce(np.ones(2, ">f8")),
    "minloc does not apply to int64": lambda w: w.allreduce(np.ones(2, int), op="minloc"),
    "there is no operator 'mean'": lambda w: w.allreduce(np.ones(2), op="mean"),
    "root 1 is not among": lambda w: w.bcast(np.ones(2), 1),
    "a count is -2": lambda w: w.allgatherv(np.ones(2), np.ones(2), [-2]),
    "2 counts and 0 offsets for 1 ranks": lambda w: w.allgatherv(np.ones(2), np.ones(4), [2, 2]),
    "the output has 2 elements, but .* needs 7": lambda w: w.allgatherv(np.ones(2), np.ones(2), [2], [5]),
    "starts before its buffer": lambda w: w.allgatherv(np.ones(2), np.ones(2), [2], [-1]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_argument_is_named_and_does_no_harm(message):
    world = tutti.Communicator.from_exchange(0, 1, list)
    for calls in (world, world.start(), world.persistent()):
        with pytest.raises(tutti.ArgumentError, match=message):
            REFUSALS[message](calls)
    world.barrier()


def test_a_call_keeps_its_buffers_until_it_is_done_even_if_its_request_is_dropped():
    def body(world):
        signals, total, values = world.duplicate(), np.zeros(100_000), np.ones(100_000)
        alive = weakref.ref(values)
        if world.rank == 1:
            signals.barrier()
        world.start().allreduce(values, total)
        del values
        gc.collect()
        if world.rank == 0:
            assert alive() is not None
            signals.barrier()
        world.barrier()
        world.start().barrier().wait()
        assert alive() is None
        assert (total == 2).all()

    on_threads(2, body)


def test_a_persistent_call_reads_its_buffers_anew_and_subgroups_have_their_own_ranks():
    def body(world):
        part = world.split(-1 if world.rank == 1 else 0, key=-world.rank)
        if world.rank == 1:
            assert part is None
            return
        pair = world.subgroup([2, 0], "ends")
        assert (part.rank, part.size) == (pair.rank, pair.size) == (1 - world.rank // 2, 2)
        value, total = np.zeros(1), np.zeros(1)
        call = pair.persistent().allreduce(value, total)
        for step in range(3):
            value[0] = step
            call.run()
            assert total[0] == 2 * step
        assert call.report().transports == "shm"

    on_threads(3, body)
