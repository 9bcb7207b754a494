dnl The network transport needs libfabric's headers only: the library is loaded when it is first used.
AC_DEFUN([MG_FIND_LIBFABRIC], [
AC_ARG_WITH([libfabric],
    [AS_HELP_STRING([--with-libfabric@<:@=DIR@:>@], [libfabric 1.15 or later, for ranks on several nodes (default: use it if it is there)])],
    [], [with_libfabric=check])
have_libfabric=no have_cxl=no
fabric_summary="no: turned off"
AS_IF([test "x$with_libfabric" != xno], [
    mg_prefix=$with_libfabric
    AS_CASE([$with_libfabric], [yes|check],
        [mg_prefix=$(pkg-config --variable=prefix libfabric 2>/dev/null)])
    mg_folder=
    AS_IF([test -n "$mg_prefix" && test "x$mg_prefix" != x/usr], [
        FABRIC_CPPFLAGS="-isystem $mg_prefix/include"
        for mg_each in lib lib64; do
            test ! -f "$mg_prefix/$mg_each/libfabric.so.1" || mg_folder=$mg_prefix/$mg_each
        done
    ])
    mg_saved=$CPPFLAGS
    CPPFLAGS="$CPPFLAGS $FABRIC_CPPFLAGS"
    AC_MSG_CHECKING([for libfabric 1.15 or later])
    AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <rdma/fabric.h>
        _Static_assert(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION) >= FI_VERSION(1, 15), "");]])],
        [have_libfabric=yes])
    AC_MSG_RESULT([$have_libfabric])
    fabric_summary="no: its headers were not found (apt-get install libfabric-dev)"
    AS_IF([test $have_libfabric = yes], [
        fabric_summary="libfabric${mg_prefix:+ in $mg_prefix}"
        FABRIC_CPPFLAGS="$FABRIC_CPPFLAGS -DMG_WITH_LIBFABRIC -DMG_LIBFABRIC_FOLDER='\"$mg_folder\"'"
        AC_CHECK_HEADER([rdma/fi_cxi_ext.h], [FABRIC_CPPFLAGS="$FABRIC_CPPFLAGS -DMG_WITH_CXI_HEADER"], [],
            [[#include <stdbool.h>
              #include <rdma/fi_domain.h>
              #include <rdma/fi_endpoint.h>]])
        MG_FIND_HWLOC
        AS_CASE([$host_cpu], [x86_64|aarch64],
            [AC_CHECK_HEADER([rdma/providers/fi_prov.h], [have_cxl=yes], [], [[#include <rdma/fabric.h>]])])
    ], [test "x$with_libfabric" != xcheck],
        [AC_MSG_ERROR([libfabric was asked for, but: $fabric_summary])])
    CPPFLAGS=$mg_saved
])
AM_CONDITIONAL([WITH_LIBFABRIC], [test $have_libfabric = yes])
AM_CONDITIONAL([WITH_CXL], [test $have_cxl = yes])
AC_SUBST([FABRIC_CPPFLAGS])
AC_SUBST([HWLOC_LIBS])
])

AC_DEFUN([MG_FIND_HWLOC], [
AC_ARG_WITH([hwloc],
    [AS_HELP_STRING([--without-hwloc], [do not look for the NIC nearest the GPU (default: do, if there is hwloc 2)])],
    [], [with_hwloc=check])
AS_IF([test "x$with_hwloc" != xno], [
    AC_CHECK_HEADER([hwloc.h],
        [AC_CHECK_LIB([hwloc], [hwloc_topology_set_io_types_filter], [HWLOC_LIBS=-lhwloc])])
])
AS_IF([test -n "$HWLOC_LIBS"],
      [FABRIC_CPPFLAGS="$FABRIC_CPPFLAGS -DMG_WITH_HWLOC" fabric_summary="$fabric_summary, with hwloc"],
      [test "x$with_hwloc" = xcheck || test "x$with_hwloc" = xno],
      [fabric_summary="$fabric_summary, without hwloc"],
      [AC_MSG_ERROR([hwloc 2 was asked for, but not found; CPPFLAGS and LDFLAGS say where it is])])
])
