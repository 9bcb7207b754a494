dnl The MPI that the layer goes over. Its programs are kept by their full paths, since the layer's
dnl own have the same names.

dnl Before AC_PROG_CC.
AC_DEFUN([MG_FIND_MPI], [
AC_ARG_VAR([MPICC], [the C compiler wrapper of the MPI to build over (default: mpicc)])
AC_ARG_VAR([MPICXX], [its C++ wrapper (default: beside MPICC)])
AC_ARG_VAR([MPIEXEC], [its launcher (default: beside MPICC)])
AC_MSG_CHECKING([for the MPI compiler wrapper])
mg_wanted=${MPICC:-mpicc}
MPICC=$(command -v "$mg_wanted") ||
    AC_MSG_ERROR([cannot find $mg_wanted. Install an MPI (apt-get install mpich libmpich-dev), or set MPICC.])
AS_CASE([$MPICC], [/*], [], [MPICC=$(pwd)/$MPICC])
dnl Through Debian's alternatives, which may point to another MPI tomorrow.
AS_CASE([$(readlink "$MPICC")], [/etc/alternatives/*], [MPICC=$(readlink "$(readlink "$MPICC")")])
AC_MSG_RESULT([$MPICC])
AS_IF([grep -qs 'mpix-gpu layer' "$MPICC"],
      [AC_MSG_ERROR([$MPICC is an installed mpix-gpu layer. Set MPICC to the MPI under it.])])
mg_bin=$(dirname "$MPICC")
mg_name=$(basename "$MPICC")
AS_IF([test "x$prefix" != xNONE && test "$prefix/bin" -ef "$mg_bin"],
      [AC_MSG_ERROR([installing to $prefix would overwrite the MPI's own mpicc. Choose another prefix.])])
AS_CASE([$mg_name], [*mpicc*], [
    : "${MPICXX:=$mg_bin/$(echo "$mg_name" | sed s/mpicc/mpicxx/)}"
    : "${MPIEXEC:=$mg_bin/$(echo "$mg_name" | sed s/mpicc/mpiexec/)}"])
mg_wanted=${MPICXX:-mpicxx}
MPICXX=$(command -v "$mg_wanted") || AC_MSG_ERROR([cannot find $mg_wanted. Set MPICXX.])
mg_wanted=${MPIEXEC:-mpiexec}
MPIEXEC=$(command -v "$mg_wanted") || AC_MSG_ERROR([cannot find $mg_wanted. Set MPIEXEC.])
CC=$MPICC
])

AC_DEFUN([MG_CHECK_MPI], [
AC_MSG_CHECKING([whether $MPICC builds MPI 3 programs])
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <mpi.h>]],
                                [[MPI_Comm c; MPI_Request r; MPI_Comm_idup(MPI_COMM_WORLD, &c, &r);]])],
               [AC_MSG_RESULT([yes])],
               [AC_MSG_RESULT([no])
                AC_MSG_ERROR([it does not; see config.log. The MPI's development package may be missing.])])
AC_CHECK_DECL([OPEN_MPI], [MPI_FAMILY=openmpi], [MPI_FAMILY=mpich], [[#include <mpi.h>]])
dnl For builds that do not go through the wrappers.
MPI_CFLAGS= MPI_LIBS=
for mg_word in $("$MPICC" -show 2>/dev/null); do
    AS_CASE([$mg_word],
            [-I*|-D*], [MPI_CFLAGS="$MPI_CFLAGS $mg_word"],
            [-L*|-l*|-Wl,*], [MPI_LIBS="$MPI_LIBS $mg_word"])
done
AC_SUBST([MPI_FAMILY])
AC_SUBST([MPI_CFLAGS])
AC_SUBST([MPI_LIBS])
])
