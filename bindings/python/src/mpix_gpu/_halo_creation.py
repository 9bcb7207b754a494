"""A queue's calls that make halos."""

import contextlib
import itertools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from mpi4py import MPI

from . import _core
from ._base import Array, QueueBase, pack
from ._cells import MOST_FIELDS, Cells, find_cells
from ._errors import Error
from ._halo import Halo, Model

Widths: TypeAlias = int | Sequence[int]
# A rank, a field and a datatype.
Piece: TypeAlias = tuple[int, int, MPI.Datatype]


class _Description(NamedTuple):
    arguments: tuple[int | bytes, ...]
    models: tuple[Model, ...]
    addressed: tuple[Array, ...] = ()


def _spread(widths: Widths, dimensions: int, name: str) -> list[int]:
    numbers = list(widths) if hasattr(widths, "__iter__") else [widths] * dimensions
    if len(numbers) != dimensions:
        raise Error(MPI.ERR_DIMS, f"{name} has {len(numbers)} numbers, for {dimensions} dimensions")
    return [operator.index(number) for number in numbers]


def _indices(lists: Sequence[Sequence[int]], neighbours: int, cells: int) -> tuple[bytes, bytes]:
    if len(lists) != neighbours:
        raise Error(MPI.ERR_ARG, f"there are {len(lists)} lists for {neighbours} neighbours")
    indices = [i for each in lists for i in (each.tolist() if hasattr(each, "tolist") else each)]
    if indices and max(indices) >= cells:
        raise Error(MPI.ERR_ARG, f"the index {max(indices)} is past the field's {cells} cells")
    return pack("i", [len(each) for each in lists]), pack("n", indices)


def _pieces(pieces: Sequence[Piece], name: str) -> tuple[int, bytes]:
    numbers: list[int] = []
    for index, piece in enumerate(pieces):
        if (
            not isinstance(piece, Sequence)
            or len(piece) != 3
            or not isinstance(piece[2], MPI.Datatype)
        ):
            raise TypeError(f"{name}[{index}] is not a rank, a field and an MPI.Datatype")
        numbers += piece[0], piece[1], piece[2].py2f()
    return len(numbers) // 3, _core.pieces(pack("i", numbers))


def _repeat(model: Model, nfields: int, least: int = 1) -> tuple[Model, ...]:
    if not least <= operator.index(nfields) <= MOST_FIELDS:
        raise Error(MPI.ERR_ARG, f"nfields is {nfields}, but must be from {least} to {MOST_FIELDS}")
    return (model,) * nfields


def _with_cells(
    arguments: tuple[int | bytes, ...], cells: Cells, nfields: int, stack: contextlib.ExitStack
) -> _Description:
    """Adds the cell's datatype, which the stack frees, and the library's number of fields."""
    models = _repeat(cells.model, nfields)
    cell = MPI.Datatype.f2py(cells.model.datatype).Create_contiguous(cells.components).Commit()
    stack.callback(cell.Free)
    return _Description((*arguments, cell.py2f(), len(models) * len(cells.model.offsets)), models)


class Halos(QueueBase):
    _dimensions: int

    def _add_bounds(self, handle: int, models: tuple[Model, ...]) -> tuple[Model, ...]:
        """Asks the library which bytes of each array the halo reaches."""
        bounded, fields = [], itertools.count()
        answers = bytearray(pack("n", [0])), bytearray(pack("n", [0]))
        for model in models:
            ends: list[int] = []
            for offset in model.offsets:
                _core.Halo_query_field(self._state, handle, next(fields), *answers)
                low, high = struct.unpack("2n", b"".join(answers))
                ends += [offset + low, offset + high] if low < high else []
            bounded.append(model._replace(low=min(ends, default=0), high=max(ends, default=0)))
        return tuple(bounded)

    def _create_halo(
        self, call: "_core._Call", describe: Callable[[contextlib.ExitStack], _Description]
    ) -> Halo:
        no_info = MPI.INFO_NULL.py2f()
        with contextlib.ExitStack() as stack:
            try:
                arguments, models, addressed = describe(stack)
            except Exception:
                # The other ranks are in the call, and must fail too.
                with contextlib.suppress(Error):
                    nothing = -1, 0, 0, 0, 0, 0, MPI.BYTE.py2f(), 1, no_info
                    _core.Halo_create_indexed(self._state, *nothing)
                raise
            handle = call(self._state, *arguments, no_info)
        return Halo(self, handle, self._add_bounds(handle, models), addressed)

    def Halo_create_grid(
        self,
        like: Array,
        below: Widths = 1,
        above: Widths | None = None,
        *,
        owned: Sequence[int] | None = None,
        starts: Sequence[int] | None = None,
        corners: bool = False,
        nfields: int = 1,
        axes: Sequence[int] | None = None,
    ) -> Halo:
        """Collective, on a Cartesian communicator, for fields with the layout of `like`.

        `below` and `above` are the ghost layers. All other cells are owned, unless `starts` and
        `owned` place them. `axes` are the array's dimensions that belong to the communicator's, by
        default the first ones. The others are the components of a cell.
        """

        def describe(stack: contextlib.ExitStack) -> _Description:
            count = self._dimensions
            if not count:
                raise Error(MPI.ERR_TOPOLOGY, "a grid needs a queue on a Cartesian communicator")
            if axes is not None and len(axes) != count:
                raise Error(MPI.ERR_DIMS, f"there are {len(axes)} axes, for {count} dimensions")
            cells = find_cells(like, range(count) if axes is None else axes, nfields)
            sizes, low = cells.padded_extents, _spread(below, count, "below")
            high = low if above is None else _spread(above, count, "above")
            first = low if starts is None else _spread(starts, count, "starts")
            room = [cells.extents[d] - first[d] - high[d] for d in range(count)]
            inside = room if owned is None else _spread(owned, count, "owned")
            for d in range(count):
                # The library would take the padding for cells.
                if inside[d] > room[d] and sizes[d] != cells.extents[d]:
                    raise Error(
                        MPI.ERR_ARG,
                        f"dimension {d} has room for {room[d]} owned cells, not {inside[d]}",
                    )
            place = pack("i", sizes), pack("i", inside), pack("i", first), cells.order
            ghosts = pack("i", low), pack("i", high), bool(corners)
            return _with_cells((count, *place, *ghosts), cells, nfields, stack)

        return self._create_halo(_core.Halo_create_grid, describe)

    def Halo_create_indexed(
        self,
        like: Array,
        ranks: Sequence[int],
        owned: Sequence[Sequence[int]],
        ghosts: Sequence[Sequence[int]],
        *,
        nfields: int = 1,
    ) -> Halo:
        """Collective, for meshes and particles. The first dimension of `like` counts the cells.

        Each of `ranks` has a list in `owned` and in `ghosts`. A's k-th owned index for B pairs with
        B's k-th ghost index for A.
        """

        def describe(stack: contextlib.ExitStack) -> _Description:
            cells, count = find_cells(like, [0], nfields), len(ranks)
            length = cells.extents[0]
            lists = [part for each in (owned, ghosts) for part in _indices(each, count, length)]
            return _with_cells((count, pack("i", ranks), *lists), cells, nfields, stack)

        return self._create_halo(_core.Halo_create_indexed, describe)

    def Halo_create_pieces(
        self,
        owned: Sequence[Piece],
        ghosts: Sequence[Piece],
        *,
        nfields: int = 1,
        addressed: Sequence[Array] = (),
    ) -> Halo:
        """Collective, for block-structured and adaptive grids. A piece is (rank, field, datatype):
        one element of the datatype, counted from the field's start. A's k-th owned piece for B
        pairs with B's k-th ghost piece for A.

        With field -1 the datatype holds addresses. `addressed` lists the arrays that those lie in,
        and the halo keeps them alive.
        """

        def describe(_: contextlib.ExitStack) -> _Description:
            models = _repeat(Model(), nfields, least=0)
            lists = *_pieces(owned, "owned"), *_pieces(ghosts, "ghosts")
            return _Description((*lists, len(models)), models, tuple(addressed))

        return self._create_halo(_core.Halo_create_pieces, describe)

    def Halo_join(self, parts: Sequence[Halo]) -> Halo:
        """Collective. Makes one exchange of several halos of this queue, which may differ in shape,
        width and dtype. Its fields are those of the parts, in order. The parts may be freed."""

        def describe(_: contextlib.ExitStack) -> _Description:
            halos = list(parts)
            if not halos:
                raise Error(MPI.ERR_COUNT, "there are no parts to join")
            for index, part in enumerate(halos):
                if not isinstance(part, Halo):
                    raise TypeError(f"parts[{index}] is a {type(part).__name__}, not a Halo")
                if not part:
                    raise Error(MPI.ERR_REQUEST, f"parts[{index}] has been freed")
                if part._state is not self._state:
                    raise Error(MPI.ERR_ARG, f"parts[{index}] belongs to another queue")
            return _Description(
                (len(halos), pack("P", [part._handle for part in halos])),
                tuple(model for part in halos for model in part._models),
                tuple(array for part in halos for array in part._addressed),
            )

        return self._create_halo(_core.Halo_join, describe)
