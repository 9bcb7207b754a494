"""Makes a collective's blocking, nonblocking and persistent methods from one description."""

import inspect
import types
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias

from mpi4py import MPI

from . import _core
from ._base import QueueBase
from ._request import Prequest, Request

Arguments: TypeAlias = tuple[object, ...]
_Given = ParamSpec("_Given")
_INFO = inspect.Parameter("info", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=MPI.INFO_NULL)


def forms(
    name: str, describe: Callable[Concatenate[QueueBase, _Given], Arguments]
) -> tuple[
    Callable[Concatenate[QueueBase, _Given], None],
    Callable[Concatenate[QueueBase, _Given], Request],
    Callable[..., Prequest],
]:
    """`describe` turns a method's arguments into the extension's. The persistent form takes an
    `info` after them, which a ParamSpec cannot express."""
    names = name, f"I{name.lower()}", f"{name}_init"
    run, start, prepare = (getattr(_core, each) for each in names)
    for_run, for_start, for_prepare = (_renamed(describe, each) for each in names)
    signature = inspect.signature(describe)
    parameters = list(signature.parameters.values())

    def blocking(self: QueueBase, /, *args: _Given.args, **kwargs: _Given.kwargs) -> None:
        """The stream waits for the other ranks; the host does not."""
        run(self._state, *for_run(self, *args, **kwargs))

    def nonblocking(self: QueueBase, /, *args: _Given.args, **kwargs: _Given.kwargs) -> Request:
        """Starts the collective. The kernels before the request's `Wait` overlap with it."""
        request: Request = start(self._state, Request, *for_start(self, *args, **kwargs))
        return request

    def persistent(self: QueueBase, /, *args: Any, **kwargs: Any) -> Prequest:
        """Collective. Makes a request that needs no match, and keeps its arrays alive."""
        if len(args) == len(parameters) and "info" not in kwargs:
            args, info = args[:-1], args[-1]
        else:
            info = kwargs.pop("info", MPI.INFO_NULL)
        arguments = for_prepare(self, *args, **kwargs)
        request: Prequest = prepare(self._state, Prequest, *arguments, info.py2f())
        return request

    _label(blocking, names[0], inspect.Signature(parameters, return_annotation=None))
    _label(nonblocking, names[1], inspect.Signature(parameters, return_annotation=Request))
    _label(
        persistent, names[2], inspect.Signature([*parameters, _INFO], return_annotation=Prequest)
    )
    return blocking, nonblocking, persistent


def _renamed(function: Any, name: str) -> Callable[..., Arguments]:
    """Returns a copy, so that Python's error for a wrong argument names the method."""
    copy = types.FunctionType(function.__code__, function.__globals__, name, function.__defaults__)
    copy.__qualname__ = f"Queue.{name}"
    return copy


def _label(method: Any, name: str, signature: inspect.Signature) -> None:
    method.__name__, method.__qualname__, method.__signature__ = name, f"Queue.{name}", signature
