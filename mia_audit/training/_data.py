"""Examples as a pair of tensors, and the threads that arithmetic on them may use."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from mia_audit.errors import InputError

Examples = tuple[Any, Any]
Tensors = tuple[torch.Tensor, torch.Tensor]


def tensor_of(name: str, value: Any) -> torch.Tensor:
    try:
        tensor = value.detach() if torch.is_tensor(value) else torch.tensor(np.asarray(value))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a tensor or a numeric array: {error}") from None
    if not tensor.isfinite().all():
        raise InputError(f"{name} holds NaN or infinite values. Replace or remove them.")
    return tensor


def to_doubles(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().cpu().double().numpy()


def examples_of(name: str, value: Any) -> Tensors:
    """Check a pair (inputs, targets), or a TensorDataset of two tensors."""
    pair = getattr(value, "tensors", value)
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(
            f"{name} must be a pair (inputs, targets) of tensors or arrays, got "
            f"{type(value).__name__}."
        )
    inputs, targets = (tensor_of(name, part) for part in pair)
    if not inputs.ndim or not targets.ndim or len(inputs) != len(targets) or not len(inputs):
        raise InputError(
            f"{name} must hold one target for each of at least one input, along the first axis; "
            f"got shapes {tuple(inputs.shape)} and {tuple(targets.shape)}."
        )
    return inputs, targets


def check_alike(name: str, examples: Tensors, other_name: str, other: Tensors) -> None:
    shapes = [[tuple(part.shape[1:]) for part in pair] for pair in (examples, other)]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"An input and a target of {name} have shapes {shapes[0][0]} and {shapes[0][1]}, but "
            f"those of {other_name} have {shapes[1][0]} and {shapes[1][1]}. They must agree."
        )


def stacked(first: Tensors, second: Tensors) -> Tensors:
    inputs, targets = (torch.cat([a, b.to(a)]) for a, b in zip(first, second, strict=True))
    return inputs, targets


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """Sums round differently on another number of threads, and workers get fewer of them."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
