"""The package's exception."""

from mpi4py import MPI

from . import _core


class Error(MPI.Exception):
    """An MPI error class, with the message that names its cause."""

    def __init__(self, error_class: int, message: str) -> None:
        super().__init__(error_class)
        self.message = message

    def __new__(cls, error_class: int, message: str) -> "Error":
        return super().__new__(cls, error_class)  # type: ignore[return-value, unused-ignore]

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"mpix_gpu.Error({self.Get_error_class()}, {self.message!r})"

    def __reduce__(self) -> tuple[type["Error"], tuple[int, str]]:
        return Error, (self.Get_error_class(), self.message)


_core.set_up(MPI, Error)
