"""From tensors to the contiguous host memory that Tutti works on, and back."""

from collections.abc import Sequence

import torch
from torch import Tensor

import tutti
from tutti._core import Memory

# A subclass of these may have no memory of its own.
_PLAIN = (Tensor, torch.nn.Parameter)
_DTYPE_NAMES = {
    dtype: str(dtype).removeprefix("torch.") for dtype in vars(torch).values() if isinstance(dtype, torch.dtype)
}


def _is_usable(tensor: Tensor) -> bool:
    return (
        type(tensor) in _PLAIN
        and tensor.is_cpu
        and not tensor.is_sparse
        and tensor.is_contiguous()
        and not (tensor.is_conj() or tensor.is_neg())
    )


def check_dtypes(model: Tensor, tensors: Sequence[Tensor]) -> None:
    """Refuse tensors whose dtype is not the model's."""
    for tensor in tensors:
        if tensor.dtype is not model.dtype:
            raise tutti.ArgumentError(f"the tensors of one call have the dtypes {model.dtype} and {tensor.dtype}")


def _pieces(flat: Tensor, tensors: Sequence[Tensor]) -> list[Tensor]:
    sizes = [tensor.numel() for tensor in tensors]
    return [piece.view(tensor.shape) for piece, tensor in zip(flat.split_with_sizes(sizes), tensors)]


class Staging:
    """Lends tensors to one operation.

    A contiguous tensor on the CPU is lent as it is. Any other, and a list of several, goes through a flat copy.
    If the operation reduces, the memory holds numbers. If not, it holds bytes, so that any dtype will do.
    """

    __slots__ = ("_reduces", "copies")

    def __init__(self, reduces: bool) -> None:
        self._reduces = reduces
        # What is to be copied back when the operation has ended: each tensor, and where its result lies.
        self.copies: list[tuple[Tensor, Tensor]] = []

    def input(self, *tensors: Tensor) -> Memory:
        """Memory that holds the tensors' elements, back to back."""
        return self._lend(tensors, True, False)

    def apart(self, input: Tensor, output: Tensor) -> tuple[Memory, Memory]:
        """An input and an output that may share memory. In place, Tutti would overwrite the rest of the input."""
        source, target = self._lend((input,), True, False), self._lend((output,), False, True)
        unit = input.element_size() if self._reduces else 1
        if -target[1] * unit < target[0] - source[0] < source[1] * unit:
            source = self._memory_of(self._stage((input,), True, False))
        return source, target

    def output(self, *tensors: Tensor) -> Memory:
        """Memory whose contents will end up in the tensors."""
        return self._lend(tensors, False, True)

    def in_place(self, *tensors: Tensor) -> Memory:
        """Memory that is both."""
        return self._lend(tensors, True, True)

    def _lend(self, tensors: Sequence[Tensor], is_read: bool, is_written: bool) -> Memory:
        if len(tensors) == 1 and _is_usable(tensors[0]):
            return self._memory_of(tensors[0])
        return self._memory_of(self._stage(tensors, is_read, is_written))

    def _memory_of(self, flat: Tensor) -> Memory:
        if self._reduces:
            return Memory((flat.data_ptr(), flat.numel(), _DTYPE_NAMES[flat.dtype], flat))
        return Memory((flat.data_ptr(), flat.numel() * flat.element_size(), "uint8", flat))

    def _stage(self, tensors: Sequence[Tensor], is_read: bool, is_written: bool) -> Tensor:
        if not tensors:
            raise tutti.ArgumentError("a list of tensors is empty")
        if any(tensor.layout is not torch.strided for tensor in tensors):
            raise tutti.ArgumentError("of all operations, only all_reduce takes a sparse tensor")
        check_dtypes(tensors[0], tensors)
        flat = torch.empty(sum(tensor.numel() for tensor in tensors), dtype=tensors[0].dtype, device="cpu")
        pairs = list(zip(tensors, _pieces(flat, tensors)))
        if is_read:
            for tensor, piece in pairs:
                piece.copy_(tensor.detach())
        if is_written:
            self.copies += pairs
        return flat


def copy_back(copies: Sequence[tuple[Tensor, Tensor]]) -> None:
    """Finish what a `Staging` began. Any thread may, and autograd sees it no more than it sees Tutti's writes."""
    with torch.inference_mode():
        for tensor, result in copies:
            tensor.data.copy_(result)
