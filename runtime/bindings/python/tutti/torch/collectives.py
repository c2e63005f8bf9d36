"""torch's collectives, each put in terms of Tutti's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor
from torch._C._distributed_c10d import Work
from torch.distributed import ProcessGroup, ReduceOp

import tutti
from tutti.torch.operation import Operation
from tutti.torch.staging import Staging, check_dtypes, copy_back
from tutti.torch.work import FINISHED, TuttiWork

if TYPE_CHECKING:
    from tutti._core import _Op

# An operator's hash is its number, and reading that is several times as quick as comparing torch's enumerations.
_OPS: dict[int, _Op] = {
    hash(ReduceOp.SUM): "sum",
    hash(ReduceOp.AVG): "avg",
    hash(ReduceOp.PRODUCT): "prod",
    hash(ReduceOp.MIN): "min",
    hash(ReduceOp.MAX): "max",
    hash(ReduceOp.BAND): "band",
    hash(ReduceOp.BOR): "bor",
    hash(ReduceOp.BXOR): "bxor",
}


# In place of a list and options, a ProcessGroup's methods may be given one tensor, and an operator or a root.
def only(tensors: Any) -> Any:
    """The one entry of a list that has an entry for each of the process's devices."""
    if type(tensors) is not list and isinstance(tensors, Tensor):  # The first test is much the quicker.
        return tensors
    if len(tensors) != 1:
        raise tutti.ArgumentError(f"the backend tutti takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def _op_of(opts: Any) -> _Op:
    if opts is None:
        return "sum"
    op = getattr(opts, "reduceOp", opts)
    if name := _OPS.get(hash(op)):
        return name
    raise tutti.ArgumentError(f"the backend tutti does not have the operator {getattr(op, 'op', op)}")


def _root_of(opts: Any) -> int:
    root: int = 0 if opts is None else getattr(opts, "rootRank", opts)
    return root


def _bytes_of(tensors: Sequence[Tensor]) -> list[int]:
    return [tensor.numel() * tensor.element_size() for tensor in tensors]


class Collectives(ProcessGroup):
    """The collectives of a process group. Their names and arguments are torch's."""

    def __init__(self, communicator: tutti.Communicator) -> None:
        super().__init__(communicator.rank, communicator.size)  # type: ignore[call-arg,arg-type]
        self.communicator = communicator
        self._starter = communicator.start()
        self._rank = communicator.rank
        self._size = communicator.size
        self._last_staged: Operation | None = None

    def _begin(self, opts: Any, reduces: bool = False) -> tuple[tutti.Collectives[Any], Staging]:
        """Older versions of torch don't say whether their caller is about to wait."""
        return self._starter if getattr(opts, "asyncOp", True) else self.communicator, Staging(reduces)

    def _end(self, staging: Staging, result: list[Tensor], *requests: tutti.Request | None) -> Work:
        if requests and requests[0] is None:
            self._finish_staged()
            if staging.copies:
                copy_back(staging.copies)
            return FINISHED
        operation = Operation(self.communicator, requests, staging.copies, self._last_staged)  # type: ignore[arg-type]
        if staging.copies:
            self._last_staged = operation
        return TuttiWork(operation, result)

    def _finish_staged(self) -> None:
        """Once an operation is done, the results of all before it must be in their tensors."""
        last = self._last_staged
        if last is not None and not last.done:
            last.poll()

    def _check_rows(self, rows: Sequence[Tensor], own: Tensor, even: bool = False) -> None:
        if len(rows) != self._size:
            raise tutti.ArgumentError(f"a list has {len(rows)} tensors, but the group has {self._size} ranks")
        check_dtypes(own, rows)
        for row in rows if even else ():
            if row.numel() != own.numel():
                raise tutti.ArgumentError(f"a tensor in the list has {row.numel()} elements, not {own.numel()}")

    def barrier(self, opts: Any = None) -> Work:
        calls, staging = self._begin(opts)
        return self._end(staging, [], calls.barrier())

    def broadcast(self, tensors: Any, opts: Any = None) -> Work:
        tensor, root = only(tensors), _root_of(opts)
        calls, staging = self._begin(opts)
        data = staging.input(tensor) if root == self._rank else staging.output(tensor)
        return self._end(staging, [tensor], calls.bcast(data, root))

    def allreduce(self, tensors: Any, opts: Any = None) -> Work:
        tensor, op = only(tensors), _op_of(opts)
        calls, staging = self._begin(opts, True)
        if tensor.is_sparse:
            self._allreduce_sparse(tensor, op)
            return self._end(staging, [tensor])
        return self._end(staging, [tensor], calls.allreduce(staging.in_place(tensor), None, op))

    def _allreduce_sparse(self, tensor: Tensor, op: _Op) -> None:
        """It blocks, since no rank knows beforehand how much the others have."""
        if op != "sum":
            raise tutti.ArgumentError("sparse tensors can only be summed")
        own = tensor.detach().coalesce().cpu()
        counts = torch.empty(self._size, dtype=torch.int64, device="cpu")
        self.all_gather_single(counts, counts.new_tensor([own.values().shape[0]])).wait()
        indices = [own.indices().new_empty(own.sparse_dim(), count) for count in counts.tolist()]
        values = [own.values().new_empty(count, *own.values().shape[1:]) for count in counts.tolist()]
        self.allgather([indices], [own.indices()]).wait()
        self.allgather([values], [own.values()]).wait()
        total = torch.sparse_coo_tensor(torch.cat(indices, dim=1), torch.cat(values), own.shape, device="cpu")
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    def allreduce_coalesced(self, tensors: list[Tensor], opts: Any = None) -> Work:
        op = _op_of(opts)
        calls, staging = self._begin(opts, True)
        by_dtype: dict[torch.dtype, list[Tensor]] = {}
        for tensor in tensors:
            by_dtype.setdefault(tensor.dtype, []).append(tensor)
        requests = [calls.allreduce(staging.in_place(*alike), None, op) for alike in by_dtype.values()]
        return self._end(staging, tensors, *requests)

    def reduce(self, tensors: Any, opts: Any = None, op: Any = None) -> Work:
        tensor, root = only(tensors), _root_of(opts)
        name = _op_of(op if isinstance(opts, int) else opts)
        calls, staging = self._begin(opts, True)
        data = staging.in_place(tensor) if root == self._rank else staging.input(tensor)
        return self._end(staging, [tensor], calls.reduce(data, None, name, root))

    def allgather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        own = only(input_tensors)
        rows = output_tensors if own is input_tensors else only(output_tensors)
        self._check_rows(rows, own)
        calls, staging = self._begin(opts)
        counts, mine, everyones = _bytes_of(rows), staging.input(own), staging.output(*rows)
        is_even = len(set(counts)) == 1
        request = calls.allgather(mine, everyones) if is_even else calls.allgatherv(mine, everyones, counts)
        return self._end(staging, rows, request)

    def allgather_coalesced(self, output_lists: list[list[Tensor]], inputs: list[Tensor], opts: Any = None) -> Work:
        if [_bytes_of(outputs) for outputs in output_lists] != [_bytes_of(inputs)] * self._size:
            raise tutti.ArgumentError("all_gather_coalesced needs, for each rank, a list of tensors like the inputs")
        outputs = [tensor for outputs in output_lists for tensor in outputs]
        check_dtypes(inputs[0], outputs)
        calls, staging = self._begin(opts)
        return self._end(staging, outputs, calls.allgather(staging.input(*inputs), staging.output(*outputs)))

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        self._check_whole(output, input)
        calls, staging = self._begin(opts)
        return self._end(staging, [output], calls.allgather(staging.input(input), staging.output(output)))

    def all_gather_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        calls, staging = self._begin(opts)
        requests = []
        for output, input in zip(outputs, inputs, strict=True):
            self._check_whole(output, input)
            requests.append(calls.allgather(staging.input(input), staging.output(output)))
        return self._end(staging, outputs, *requests)

    def _check_whole(self, whole: Tensor, row: Tensor) -> None:
        check_dtypes(row, (whole,))
        if whole.numel() != row.numel() * self._size:
            raise tutti.ArgumentError(
                f"a tensor of {whole.numel()} elements can't hold {row.numel()} for each of {self._size} ranks"
            )

    def gather(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        own, root = only(input_tensors), _root_of(opts)
        calls, staging = self._begin(opts)
        if root != self._rank:
            return self._end(staging, [], calls.gather(staging.input(own), None, root))
        rows = output_tensors if own is input_tensors else only(output_tensors)
        self._check_rows(rows, own, even=True)
        return self._end(staging, rows, calls.gather(staging.input(own), staging.output(*rows), root))

    def gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        root = _root_of(opts)
        calls, staging = self._begin(opts)
        if root != self._rank:
            return self._end(staging, [], calls.gather(staging.input(input), None, root))
        self._check_whole(output, input)
        return self._end(staging, [output], calls.gather(staging.input(input), staging.output(output), root))

    def scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        own, root = only(output_tensors), _root_of(opts)
        calls, staging = self._begin(opts)
        if root != self._rank:
            return self._end(staging, [own], calls.scatter(None, staging.output(own), root))
        rows = input_tensors if own is output_tensors else only(input_tensors)
        self._check_rows(rows, own, even=True)
        return self._end(staging, [own], calls.scatter(staging.input(*rows), staging.output(own), root))

    def reduce_scatter(self, output_tensors: Any, input_tensors: Any, opts: Any = None) -> Work:
        own, op = only(output_tensors), _op_of(opts)
        rows = input_tensors if own is output_tensors else only(input_tensors)
        self._check_rows(rows, own)
        calls, staging = self._begin(opts, True)
        counts, whole, mine = [row.numel() for row in rows], staging.input(*rows), staging.output(own)
        if len(set(counts)) == 1:
            return self._end(staging, [own], calls.reduce_scatter(whole, mine, op))
        return self._end(staging, [own], calls.reduce_scatterv(whole, mine, counts, None, op))

    def reduce_scatter_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        self._check_whole(input, output)
        calls, staging = self._begin(opts, True)
        return self._end(staging, [output], calls.reduce_scatter(*staging.apart(input, output), _op_of(opts)))

    def reduce_scatter_single_coalesced(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        op = _op_of(opts)
        calls, staging = self._begin(opts, True)
        requests = []
        for output, input in zip(outputs, inputs, strict=True):
            self._check_whole(input, output)
            requests.append(calls.reduce_scatter(*staging.apart(input, output), op))
        return self._end(staging, outputs, *requests)

    def alltoall(self, outputs: list[Tensor], inputs: list[Tensor], opts: Any = None) -> Work:
        self._check_rows(inputs, inputs[0])
        self._check_rows(outputs, inputs[0])
        calls, staging = self._begin(opts)
        # That this rank's rows are even says nothing of the others'.
        request = calls.alltoallv(
            staging.input(*inputs), staging.output(*outputs), _bytes_of(inputs), _bytes_of(outputs)
        )
        return self._end(staging, outputs, request)

    def all_to_all_single(
        self, output: Tensor, input: Tensor, output_splits: list[int], input_splits: list[int], opts: Any = None
    ) -> Work:
        check_dtypes(input, (output,))
        calls, staging = self._begin(opts)
        sent, received = staging.apart(input, output)
        if output_splits or input_splits:
            counts = self._split(input, input_splits), self._split(output, output_splits)
            return self._end(staging, [output], calls.alltoallv(sent, received, *counts))
        self._check_even_split(input)
        return self._end(staging, [output], calls.alltoall(sent, received))

    def _check_even_split(self, tensor: Tensor) -> None:
        if tensor.dim() == 0 or tensor.shape[0] % self._size != 0:
            raise tutti.ArgumentError(f"the shape {tuple(tensor.shape)} does not divide among {self._size} ranks")

    def _split(self, tensor: Tensor, splits: list[int]) -> list[int]:
        """The bytes in each rank's part of the first dimension."""
        if not splits:
            self._check_even_split(tensor)
            splits = [tensor.shape[0] // self._size] * self._size
        if len(splits) != self._size or sum(splits) != len(tensor):
            raise tutti.ArgumentError(f"the splits {splits} don't share {len(tensor)} rows among {self._size} ranks")
        row_bytes = tensor.shape[1:].numel() * tensor.element_size()
        return [split * row_bytes for split in splits]

    # The names before 2.13.
    _allgather_base = all_gather_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    _reduce_scatter_base = reduce_scatter_single
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single
