dnl The Fortran module needs the MPI's mpi_f08, a C compiler that reads the Fortran compiler's array
dnl descriptors, and Python to write the interfaces.
AC_DEFUN([MG_FIND_FORTRAN], [
AC_ARG_VAR([MPIFC], [the Fortran wrapper of the MPI (default: mpifort, beside MPICC)])
AC_ARG_VAR([FCFLAGS], [Fortran compiler flags])
AC_ARG_VAR([PYTHON], [Python 3.9 or later, to write the Fortran interfaces (default: python3)])
AC_ARG_ENABLE([fortran],
    [AS_HELP_STRING([--disable-fortran], [leave out the Fortran module (default: build it if possible)])],
    [], [enable_fortran=check])
: "${FCFLAGS=-O2}" "${PYTHON:=python3}"
AS_CASE([$mg_name], [*mpicc*], [: "${MPIFC:=$mg_bin/$(echo "$mg_name" | sed s/mpicc/mpifort/)}"])
AC_MSG_CHECKING([for the Fortran module])
have_fortran=no
AS_IF([test "x$enable_fortran" = xno], [fortran_summary="no: turned off"],
      [! mg_found=$(command -v "$MPIFC")], [fortran_summary="no: cannot find ${MPIFC:-the wrapper}; set MPIFC"],
      [! "$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 9))' 2>&AS_MESSAGE_LOG_FD],
      [fortran_summary="no: it needs Python 3.9 or later; set PYTHON"],
      [MPIFC=$mg_found
       MG_TRY_FORTRAN])
AC_MSG_RESULT([$fortran_summary])
AS_IF([test "x$enable_fortran$have_fortran" = xyesno], [AC_MSG_ERROR([Fortran: $fortran_summary])])
MPI_FCFLAGS= MPI_FCLIBS=
test $have_fortran = no || for mg_word in $("$MPIFC" -show 2>/dev/null); do
    AS_CASE([$mg_word],
            [-I*], [MPI_FCFLAGS="$MPI_FCFLAGS $mg_word"],
            [-L*|-l*|-Wl,*], [MPI_FCLIBS="$MPI_FCLIBS $mg_word"])
done
AC_SUBST([MPI_FCFLAGS])
AC_SUBST([MPI_FCLIBS])
AM_CONDITIONAL([WITH_FORTRAN], [test $have_fortran = yes])
])

dnl A compiler that copied the section, or hid the C_PTR, would let the calls use the wrong memory.
AC_DEFUN([MG_TRY_FORTRAN], [
cat >conftest.c <<'END'
#include <ISO_Fortran_binding.h>
int fits(const CFI_cdesc_t *a, const CFI_cdesc_t *p)
{
    return a->version == CFI_VERSION && a->rank == 1 && p->type == CFI_type_cptr && p->rank == 1 &&
           (*a->dim).extent == 3 && (*a->dim).sm == 2 * sizeof(float);
}
END
cat >conftest-main.f90 <<'END'
program main
  use iso_c_binding
  use mpi_f08, only: MPI_Status
  use mpi, only: MPI_STATUS_SIZE
  interface
    integer(c_int) function fits(a, p) bind(c)
      import
      type(*), dimension(..), asynchronous, target :: a, p
    end function
  end interface
  complex(c_float), target :: z(3)
  if (fits(z%re, (/ c_loc(z) /)) == 0 .or. kind(0) /= c_int) error stop
end
END
AS_IF([! "$MPIFC" $FCFLAGS -c conftest-main.f90 >&AS_MESSAGE_LOG_FD 2>&1],
      [fortran_summary="no: $MPIFC has no mpi_f08, or no Fortran 2018"],
      [! { $CC $CPPFLAGS -c conftest.c && "$MPIFC" conftest-main.o conftest.o -o conftest && ./conftest; } >&AS_MESSAGE_LOG_FD 2>&1],
      [fortran_summary="no: the array descriptors of $MPIFC do not suit; give the folder of its ISO_Fortran_binding.h in CPPFLAGS"],
      [have_fortran=yes fortran_summary=$MPIFC])
rm -f conftest conftest.c conftest.o conftest-main.*
])
