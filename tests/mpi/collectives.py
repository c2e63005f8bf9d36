"""Collectives through mpi4py, which opens the MPI library late and asks for MPI_THREAD_MULTIPLE."""

from array import array

from mpi4py import MPI  # type: ignore[import]


def check_buffers(comm: MPI.Intracomm) -> None:
    rank, size = comm.Get_rank(), comm.Get_size()
    values = array("d", [rank + i for i in range(1000)])
    comm.Allreduce(MPI.IN_PLACE, values, MPI.SUM)
    assert list(values) == [sum(range(size)) + size * i for i in range(1000)]

    received = array("i", [0] * size)
    comm.Alltoall(array("i", [10 * rank + to for to in range(size)]), received)
    assert list(received) == [10 * source + rank for source in range(size)]


def check_objects(comm: MPI.Intracomm) -> None:
    rank, size = comm.Get_rank(), comm.Get_size()
    words = ["x" * 100 * r for r in range(size)]
    assert comm.bcast({"from": rank}, root=size - 1) == {"from": size - 1}
    assert comm.allgather(words[rank]) == words
    assert comm.gather(words[rank]) == (words if rank == 0 else None)
    assert comm.scatter(words if rank == 0 else None) == words[rank]
    assert comm.alltoall(words) == [words[rank]] * size
    comm.barrier()


def keep_left(left: memoryview, right: memoryview, _datatype: MPI.Datatype) -> None:
    right[:] = left


def check_user_operator(comm: MPI.Intracomm) -> None:
    operator = MPI.Op.Create(keep_left, commute=False)
    values = array("i", [comm.Get_rank() + 7] * 5)
    comm.Allreduce(MPI.IN_PLACE, values, operator)
    assert list(values) == [7] * 5
    operator.Free()


assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
for communicator in (MPI.COMM_WORLD, MPI.COMM_WORLD.Split(MPI.COMM_WORLD.Get_rank() % 2)):
    check_buffers(communicator)
    check_objects(communicator)
    check_user_operator(communicator)
