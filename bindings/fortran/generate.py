"""Usage: generate.py HEADER module|calls

Prints the Fortran interfaces of the header's calls, or the C functions behind them. Each call is a
generic name, with a form for each style of MPI's handles and each kind of integer that it takes.
The forms are BIND(C), since only for those does gfortran never copy an array section.
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

MPI_HANDLES = {"MPI_Comm": "Comm", "MPI_Datatype": "Type", "MPI_Info": "Info", "MPI_Op": "Op"}
MPI_HANDLES["MPI_Request"] = "Request"
OUR_HANDLES = {"MPIX_GpuQueue", "MPIX_GpuRequest", "MPIX_GpuHalo", "MPIX_GpuDeviceRequest"}
# These take a LOGICAL, which BIND(C) does not allow, so mpix_gpu.f90 wraps their calls.
LOGICALS = {"flag", "corners"}
# These are for bindings, or are in mpix_gpu.f90.
LEFT_OUT = {"MPIX_GpuLast_error", "MPIX_GpuQueue_call_errhandler", "MPIX_GpuQueue_query"}
LEFT_OUT |= {"MPIX_GpuType_float16", "MPIX_GpuType_bfloat16"}
LEFT_OUT |= {"MPIX_GpuType_acquire_row", "MPIX_GpuType_release_row", "MPIX_GpuQueue_get_rank"}
# The parameters that describe a message, and their members in mg_fortran_message.
MESSAGES: dict[tuple[str, ...], tuple[str, ...]] = {
    ("void*", "MPI_Count", "MPI_Datatype"): ("count", "type"),
    ("void*", "int[]", "int[]", "MPI_Datatype"): ("counts", "displacements", "type"),
    ("void*", "MPI_Count[]", "MPI_Aint[]", "MPI_Datatype"): ("counts", "displacements", "type"),
}
# The argument through whose error handler a refused array is reported.
QUEUE_OF = {
    "queue": "*queue",
    "halo": "mg_fortran_fields_queue()",
    "request": "mg_fortran_requests_queue(1, request)",
    "requests": "mg_fortran_requests_queue(*count, requests)",
}


@dataclass(frozen=True)
class Parameter:
    """A parameter as the C header declares it. `shape` is "", "*" or "[]"."""

    type: str
    name: str
    shape: str
    is_const: bool


@dataclass(frozen=True)
class Form:
    """One specific procedure. `wide` takes MPI_COUNT_KIND, or a stream that is an integer."""

    f08: bool
    wide: bool


@dataclass(frozen=True)
class Argument:
    """How a parameter is declared in Fortran and in C, and what the C function does with it."""

    fortran: str
    c: str
    passed: str
    local: str = ""
    check: str = ""
    after: str = ""


def declare_forms(collective: re.Match[str]) -> str:
    """Expands one use of MPIX_GPU_COLLECTIVE."""
    blocking, nonblocking, persistent, parameters = collective[1].split(",", 3)
    return (
        f"{blocking}({parameters});"
        f"{nonblocking}({parameters}, MPIX_GpuRequest *request);"
        f"{persistent}({parameters}, MPI_Info info, MPIX_GpuRequest *request);"
    )


def read_calls(header: str) -> dict[str, list[Parameter]]:
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    code = code.replace("void (*fn)(void *)", "function fn")
    code = re.sub(r"^MPIX_GPU_COLLECTIVE\(([^()]*)\);", declare_forms, code, flags=re.MULTILINE)
    found = re.findall(r"\b(MPIX_Gpu\w+)\(([^()]*)\);", code)
    return {
        name: [read_parameter(text) for text in parameters.split(",")]
        for name, parameters in found
        if name not in LEFT_OUT
    }


def read_parameter(text: str) -> Parameter:
    *_, base, name = (word for word in re.findall(r"\w+", text) if word != "const")
    shape = "[]" if "[" in text else "*" if "*" in text else ""
    return Parameter(base, name, shape, "const" in text)


def described(fortran_type: str, name: str, c_type: str, check: str) -> Argument:
    """Declares an array that is passed by descriptor, and whose address outlives the call."""
    return Argument(
        f"{fortran_type}, dimension(..), asynchronous, target :: {name}",
        f"const CFI_cdesc_t *{name}",
        f"c_{name}",
        local=f"{c_type} c_{name}",
        check=check,
    )


def translate_address(name: str, form: Form) -> Argument:
    if name == "fields":
        check = "mg_fortran_fields(fields, *halo, &c_fields)"
        field = described("type(*)", name, "mg_fortran_addresses", check)
        return Argument(field.fortran, field.c, "c_fields.at", field.local, check)
    if name == "stream" and form.wide:
        return Argument("integer(c_intptr_t), intent(in) :: stream", "void **stream", "*stream")
    if name in {"stream", "arg"}:
        return Argument(f"type(c_ptr), value :: {name}", f"void *{name}", name)
    if name == "baseptr":
        return Argument("type(c_ptr), intent(out) :: baseptr", "void *baseptr", name)
    return described("type(*)", name, "void *", f'mg_fortran_buffer({name}, "{name}", &c_{name})')


def peers_of(name: str, call: str) -> str:
    """Names the peers for which a collective's array has an entry each."""
    if "neighbor" not in call.lower():
        return "MG_FORTRAN_RANKS"
    return "MG_FORTRAN_DESTINATIONS" if name.startswith("send") else "MG_FORTRAN_SOURCES"


def translate_stream_counts(name: str, call: str) -> Argument:
    """The stream reads or writes these counts after the call, so they are passed as a buffer is."""
    check = f'mg_fortran_counts({name}, "{name}", *queue, {peers_of(name, call)}, &c_{name})'
    return described("type(*)", name, "void *", check)


def translate_pieces(name: str) -> Argument:
    return Argument(
        f"type(MPIX_GpuHaloPiece), intent(in) :: {name}(*)",
        f"const mg_fortran_piece *{name}",
        f"c_{name}",
        local=f"MPIX_GpuHaloPiece *c_{name} = NULL",
        check=f"mg_fortran_pieces({name}, *n{name}, &c_{name})",
        after=f"free(c_{name})",
    )


def translate_types(name: str, fortran_type: str, call: str) -> Argument:
    """An array with a datatype for each peer. With MPI_IN_PLACE, those to send are not there."""
    sends = name == "sendtypes"
    check = f"mg_fortran_types({name}, *queue, {peers_of(name, call)}, &c_{name})"
    return Argument(
        f"{fortran_type}, intent(in) :: {name}(*)",
        f"const MPI_Fint *{name}",
        f"c_{name}",
        local=f"MPI_Datatype *c_{name} = NULL",
        check=f"(c_sendbuf == MPI_IN_PLACE || {check})" if sends else check,
        after=f"free(c_{name})",
    )


def translate_mpi_handle(parameter: Parameter, form: Form, call: str) -> Argument:
    name, prefix = parameter.name, f"MPI_{MPI_HANDLES[parameter.type]}"
    fortran_type = f"type({parameter.type})" if form.f08 else "integer(c_int)"
    if not parameter.shape:
        fortran = f"{fortran_type}, intent(in) :: {name}"
        return Argument(fortran, f"const MPI_Fint *{name}", f"{prefix}_f2c(*{name})")
    if parameter.shape == "[]":
        return translate_types(name, fortran_type, call)
    return Argument(
        f"{fortran_type}, intent(out) :: {name}",
        f"MPI_Fint *{name}",
        f"&c_{name}",
        local=f"{parameter.type} c_{name} = {parameter.type.upper()}_NULL",
        after=f"*{name} = {prefix}_c2f(c_{name})",
    )


def translate_plain(parameter: Parameter, fortran_type: str, c_type: str) -> Argument:
    name, shape = parameter.name, parameter.shape
    intent = "in" if parameter.is_const or not shape else "inout"
    fortran = f"{fortran_type}, intent({intent}) :: {name}{'(*)' if shape == '[]' else ''}"
    return Argument(fortran, f"{c_type} *{name}", name if shape else f"*{name}")


def translate(parameter: Parameter, form: Form, call: str) -> Argument:
    name = parameter.name
    if parameter.type == "void":
        return translate_address(name, form)
    if parameter.type in MPI_HANDLES:
        return translate_mpi_handle(parameter, form, call)
    if parameter.type in OUR_HANDLES:
        return translate_plain(parameter, f"type({parameter.type})", parameter.type)
    if parameter.type == "MPIX_GpuHaloPiece":
        return translate_pieces(name)
    if call.endswith("_counted") and parameter.shape == "[]":
        return translate_stream_counts(name, call)
    if parameter.type == "MPI_Status":
        count = "*count" if name == "statuses" else "1"
        check = f'mg_fortran_statuses({name}, "{name}", {count}, &c_{name})'
        status_type = "type(MPI_Status)" if form.f08 else "integer(c_int)"
        return described(status_type, name, "MPI_Status *", check)
    if parameter.type == "function":
        return Argument("procedure(MPIX_GpuQueue_function) :: fn", "void (*fn)(void *)", name)
    if parameter.type == "char":
        return Argument(
            f"character(*, c_char), intent(in) :: {name}",
            f"const CFI_cdesc_t *{name}",
            f"mg_fortran_string({name}).text",
        )
    if parameter.type == "MPI_Aint":
        return translate_plain(parameter, "integer(c_intptr_t)", "MPI_Aint")
    if parameter.type == "MPI_Count" and form.wide:
        return translate_plain(parameter, "integer(c_int64_t)", "MPI_Count")
    if parameter.type in {"MPI_Count", "int"}:
        return translate_plain(parameter, "integer(c_int)", "int")
    raise SystemExit(f"generate.py: the type {parameter.type} is not known")


def describe_blocks(name: str, call: str, has_root: bool) -> list[str]:
    """Gives the members of a mg_fortran_message that say who has a block in the buffer."""
    if not re.search("alltoall|" + ("scatter" if name == "sendbuf" else "gather"), call.lower()):
        return [".peers = MG_FORTRAN_ONE_PEER"]
    return [f".peers = {peers_of(name, call)}", f".root = {'root' if has_root else 'NULL'}"]


def allow_sections(parameters: list[Parameter], arguments: list[Argument], call: str) -> None:
    """A buffer that has its own counts and one datatype may be a section with gaps."""
    kinds, names = [p.type + p.shape for p in parameters], [p.name for p in parameters]
    for i, name in enumerate(names):
        members = MESSAGES.get(tuple(kinds[i : i + 3])) or MESSAGES.get(tuple(kinds[i : i + 4]))
        if not members or "MPI_Op" in kinds:
            continue
        given = [f".is_wide = {int(call.endswith('_c'))}"]
        given += describe_blocks(name, call, "root" in names)
        for k, member in enumerate(members, i + 1):
            given.append(f".{member} = {arguments[k].passed}")
            arguments[k] = replace(arguments[k], passed=f"c_{name}.{member}")
        arguments[i] = replace(
            arguments[i],
            passed=f"c_{name}.address",
            local=f"mg_fortran_message c_{name} = {{{', '.join(given)}}}",
            check=f'mg_fortran_take_message({name}, "{name}", *queue, &c_{name})',
            after=f"mg_fortran_drop_message(&c_{name})",
        )


@dataclass(frozen=True)
class Procedure:
    generic: str
    name: str
    callee: str
    names: list[str]
    arguments: list[Argument]


def procedures(calls: dict[str, list[Parameter]]) -> Iterator[Procedure]:
    for callee, parameters in calls.items():
        generic = callee.removesuffix("_c")
        names, types = [p.name for p in parameters], {p.type for p in parameters}
        if f"{generic}_c" in calls:
            widths = [callee != generic]
        else:
            widths = [False, True] if "MPI_Count" in types or "stream" in names else [False]
        styles = [True, False] if types & {*MPI_HANDLES, "MPI_Status"} else [True]
        for f08, wide in itertools.product(styles, widths):
            name = f"{generic}_{'f08' if f08 else 'f90'}{'_c' if wide else ''}"
            arguments = [translate(parameter, Form(f08, wide), callee) for parameter in parameters]
            allow_sections(parameters, arguments, callee)
            yield Procedure(generic, name, callee, names, arguments)


def print_interface(procedure: Procedure) -> None:
    is_wrapped = bool(LOGICALS & set(procedure.names))
    if not is_wrapped:
        print(f"public :: {procedure.generic}" if procedure.name.endswith("_f08") else "")
    print("interface" if is_wrapped else f"interface {procedure.generic}")
    print(f"  subroutine {procedure.name}( &")
    print(f"      {', '.join(procedure.names)}, &")
    print(f'      ierror) bind(c, name="{procedure.name}")\n    import\n    implicit none')
    for argument in procedure.arguments:
        print(f"    {argument.fortran}")
    print("    integer(c_int), optional, intent(out) :: ierror\n  end subroutine\nend interface")


def print_function(procedure: Procedure) -> None:
    arguments = procedure.arguments
    head = f"void {procedure.name}({', '.join(a.c for a in arguments)}, int *ierror)"
    call = f"{procedure.callee}({', '.join(a.passed for a in arguments)})"
    if checks := " && ".join(a.check for a in arguments if a.check):
        queue = next(how for name, how in QUEUE_OF.items() if name in procedure.names)
        call = f'{checks} ? {call} : mg_fortran_refuse({queue}, "{procedure.generic}")'
    lines = [a.local for a in arguments if a.local]
    lines += [f"const int result = {call}", *(a.after for a in arguments if a.after)]
    if procedure.callee == "MPIX_GpuQueue_create":
        lines += ["if (result == MPI_SUCCESS) mg_fortran_set_half_types()"]
    lines += ["if (ierror) *ierror = result"]
    print(f"\n{head};\n{head}\n{{\n" + "".join(f"    {line};\n" for line in lines) + "}")


def main() -> None:
    if len(sys.argv) != 3 or sys.argv[2] not in {"module", "calls"}:
        raise SystemExit(__doc__)
    if sys.argv[2] == "calls":
        print('#include "sections.h"')
    for procedure in procedures(read_calls(Path(sys.argv[1]).read_text(encoding="utf-8"))):
        (print_function if sys.argv[2] == "calls" else print_interface)(procedure)


if __name__ == "__main__":
    main()
