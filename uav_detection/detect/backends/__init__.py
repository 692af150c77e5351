"""Back ends: each runs a model's graph on one input tensor."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from uav_detection.errors import InputError


class Absent(InputError):
    """A back end's hardware or package is not here, which is nothing to warn of."""


def run_failure(path: Path, tensor: NDArray[Any], cause: Exception) -> InputError:
    return InputError(f"{path} failed on a {tensor.dtype} input {list(tensor.shape)}: {cause}")


class Backend(Protocol):
    """Runs a network. Calls must not overlap."""

    name: str

    def run(self, tensor: NDArray[Any]) -> Sequence[NDArray[Any]]:
        """The graph's outputs, in order."""
