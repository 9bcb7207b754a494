dnl CUDA is used if it is there. The runtime is linked statically and the driver is found at run
dnl time, so the same build also runs on a machine with neither.
AC_DEFUN([MG_FIND_CUDA], [
AC_ARG_WITH([cuda],
    [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [the CUDA toolkit (default: use it if nvcc is found)])],
    [], [with_cuda=check])
AC_ARG_WITH([cuda-arch],
    [AS_HELP_STRING([--with-cuda-arch=LIST],
        [such as 80,90; the last also gets PTX (default: the data-centre ones that nvcc knows)])])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [its flags (default: -O3)])
: "${NVCCFLAGS=-O3}"

have_cuda=no
cuda_summary="no: turned off"
AS_IF([test "x$with_cuda" != xno], [
    AS_CASE([$with_cuda], [yes|check],
        [mg_path=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin], [mg_path=$with_cuda/bin])
    AC_PATH_PROG([NVCC], [nvcc], [], [$mg_path])
    cuda_summary="no: nvcc was not found"
    AS_IF([test -n "$NVCC"], [MG_TRY_CUDA])
    AS_IF([test $have_cuda = no && test "x$with_cuda" != xcheck],
          [AC_MSG_ERROR([CUDA was asked for, but: $cuda_summary])])
])
AM_CONDITIONAL([WITH_CUDA], [test $have_cuda = yes])
AC_SUBST([CUDA_CPPFLAGS])
AC_SUBST([CUDA_LIBS])
AC_SUBST([CUDA_GENCODE])
AC_SUBST([CUDA_ARCHS])
])

AC_DEFUN([MG_TRY_CUDA], [
mg_known=$("$NVCC" --list-gpu-arch | sed s/compute_//)
CUDA_ARCHS=$(echo "$with_cuda_arch" | tr , ' ')
AS_IF([test -z "$CUDA_ARCHS"], [
    for mg_arch in 70 80 90 100; do
        echo "$mg_known" | grep -qx $mg_arch && CUDA_ARCHS="${CUDA_ARCHS:+$CUDA_ARCHS }$mg_arch"
    done])
for mg_arch in $CUDA_ARCHS; do
    echo "$mg_known" | grep -qx "$mg_arch" || AC_MSG_ERROR([$NVCC does not know architecture $mg_arch])
    CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$mg_arch,code=sm_$mg_arch"
done
CUDA_GENCODE="$CUDA_GENCODE -gencode arch=compute_$mg_arch,code=compute_$mg_arch"

dnl nvcc knows where its headers and libraries are, in every packaging.
mg_plan=$("$NVCC" --dryrun -x cu /dev/null 2>&1 | tr -d '"')
for mg_word in $(echo "$mg_plan" | sed -n 's/^.. \(INCLUDES\|LIBRARIES\)=//p'); do
    mg_dir=$(realpath -m -- "$(echo "$mg_word" | cut -c3-)")
    AS_CASE([$mg_word],
            [*/stubs], [],
            [-I*], [CUDA_CPPFLAGS="$CUDA_CPPFLAGS -isystem $mg_dir"],
            [-L*], [CUDA_LIBS="$CUDA_LIBS -L$mg_dir"])
done
CUDA_LIBS="$CUDA_LIBS -lcudart_static -ldl -lrt -lpthread"

AC_MSG_CHECKING([for a working CUDA 12 or later])
mg_cppflags=$CPPFLAGS mg_libs=$LIBS
CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS" LIBS="$CUDA_LIBS $LIBS"
cuda_summary="no: $NVCC is older than 12.0, or does not work with this compiler (see config.log)"
echo '__global__ void kernel() {}' >conftest.cu
AS_IF(["$NVCC" $NVCCFLAGS -c conftest.cu -o conftest.o >&AS_MESSAGE_LOG_FD 2>&1],
      [AC_LINK_IFELSE([AC_LANG_PROGRAM([[
#include <cuda.h>
#include <cuda_runtime_api.h>
#if CUDART_VERSION < 12000
#error too old
#endif
]], [[cudaFree(0);]])],
                      [have_cuda=yes cuda_summary="$NVCC, architectures $CUDA_ARCHS and PTX"])])
rm -f conftest.cu conftest.o
CPPFLAGS=$mg_cppflags LIBS=$mg_libs
AC_MSG_RESULT([$have_cuda])
AS_IF([test $have_cuda = no], [CUDA_CPPFLAGS= CUDA_LIBS= CUDA_ARCHS=])
])
