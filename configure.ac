AC_PREREQ([2.69])
AC_INIT([mpix-gpu], [0.1.0])
AC_CONFIG_SRCDIR([mpix_gpu/include/mpix_gpu.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
AM_INIT_AUTOMAKE([foreign subdir-objects -Wall])
AM_SILENT_RULES([yes])

dnl For maint/build-mpich: the library is an archive for libmpi, and the wrappers are MPICH's own.
AC_ARG_ENABLE([graft], [AS_HELP_STRING([--enable-graft], [for maint/build-mpich only])])
AM_CONDITIONAL([GRAFT], [test "x$enable_graft" = xyes])

MG_FIND_MPI
AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static])
MG_CHECK_MPI
MG_ASK_HIP
MG_FIND_CUDA
MG_FIND_HIP
MG_FIND_LIBFABRIC
MG_FIND_FORTRAN
AM_CONDITIONAL([WITH_GPU], [test $have_cuda = yes || test $have_hip = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [make warnings errors])])
WARNING_CFLAGS="-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes"
WARNING_NVCCFLAGS="-Wall -Wextra"
WARNING_HIPCCFLAGS="-Wall -Wextra"
AS_IF([test "x$enable_werror" = xyes],
      [WARNING_HIPCCFLAGS="$WARNING_HIPCCFLAGS -Werror"
       WARNING_CFLAGS="$WARNING_CFLAGS -Werror"
       WARNING_NVCCFLAGS="$WARNING_NVCCFLAGS -Werror=all-warnings"])
AC_SUBST([WARNING_CFLAGS])
AC_SUBST([WARNING_NVCCFLAGS])
AC_SUBST([WARNING_HIPCCFLAGS])

dnl Only the tests need it.
AC_CHECK_LIB([cmocka], [_cmocka_run_group_tests], [have_cmocka=yes], [have_cmocka=no])
AM_CONDITIONAL([WITH_CMOCKA], [test $have_cmocka = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AC_MSG_NOTICE([
  MPI:     $MPICC ($MPI_FAMILY)
  CUDA:    $cuda_summary
  HIP:     $hip_summary
  network: $fabric_summary
  CXL:     $(test $have_cxl = yes && echo yes || echo 'no: it needs rdma/providers/fi_prov.h, on x86-64 or AArch64')
  Fortran: $fortran_summary
  tests:   $(test $have_cmocka = yes && echo yes || echo 'no: cmocka is missing')
  prefix:  $prefix])
