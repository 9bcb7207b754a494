dnl A build has one GPU back end. HIP is it if it is asked for, or if there is no CUDA.
AC_DEFUN([MG_ASK_HIP], [
AC_ARG_WITH([hip],
    [AS_HELP_STRING([--with-hip@<:@=DIR@:>@], [ROCm (default: use it if there is hipcc and no CUDA)])],
    [], [with_hip=check])
AC_ARG_WITH([hip-arch],
    [AS_HELP_STRING([--with-hip-arch=LIST], [such as gfx90a,gfx942 (default: those two, if hipcc knows them)])])
AC_ARG_VAR([HIPCC], [the HIP compiler])
AC_ARG_VAR([HIPCCFLAGS], [its flags (default: -O3)])
: "${HIPCCFLAGS=-O3}"
AS_CASE([$with_hip/${with_cuda-no}],
        [no/*|check/*], [],
        [*/no], [with_cuda=no],
        [AC_MSG_ERROR([a build has one GPU back end: give --with-cuda or --with-hip])])
])

AC_DEFUN([MG_FIND_HIP], [
have_hip=no
hip_summary="no: turned off"
AS_IF([test $have_cuda = yes], [hip_summary="no: this build has CUDA"], [test "x$with_hip" != xno], [
    AS_CASE([$with_hip], [yes|check],
        [mg_path=$PATH:${ROCM_PATH:-/opt/rocm}/bin], [mg_path=$with_hip/bin])
    AC_PATH_PROG([HIPCC], [hipcc], [], [$mg_path])
    hip_summary="no: hipcc was not found"
    AS_IF([test -n "$HIPCC"], [MG_TRY_HIP])
    AS_IF([test $have_hip = no && test "x$with_hip" != xcheck],
          [AC_MSG_ERROR([HIP was asked for, but: $hip_summary])])
])
AM_CONDITIONAL([WITH_HIP], [test $have_hip = yes])
AC_SUBST([HIP_CPPFLAGS])
AC_SUBST([HIP_LIBS])
AC_SUBST([HIP_TARGETS])
AC_SUBST([HIP_ARCHS])
])

AC_DEFUN([MG_TRY_HIP], [
AC_MSG_CHECKING([for a working HIP 5.2 or later])
printf '#include <hip/hip_runtime.h>\n__global__ void kernel() {}\n' >conftest.cu
for mg_arch in $(echo "${with_hip_arch:-gfx90a,gfx942}" | tr , ' '); do
    AS_IF(["$HIPCC" -x hip --offload-arch="$mg_arch" $HIPCCFLAGS -c conftest.cu -o conftest.o >&AS_MESSAGE_LOG_FD 2>&1],
          [HIP_ARCHS="${HIP_ARCHS:+$HIP_ARCHS }$mg_arch" HIP_TARGETS="$HIP_TARGETS --offload-arch=$mg_arch"],
          [test -n "$with_hip_arch"], [AC_MSG_ERROR([$HIPCC cannot compile for $mg_arch (see config.log)])])
done
dnl An older hipcc inlines every function into every kernel, which takes far longer.
AS_IF(["$HIPCC" -x hip $HIP_TARGETS -O3 '-###' -c conftest.cu 2>&1 | grep -q amdgpu-function-calls=false],
      [HIP_TARGETS="$HIP_TARGETS --hipcc-func-supp"])
rm -f conftest.cu conftest.o

dnl A distribution's ROCm lies in /usr, whose folders must not be named.
mg_root=$(dirname "$(dirname "$(realpath "$HIPCC")")")
HIP_CPPFLAGS=-D__HIP_PLATFORM_AMD__ HIP_LIBS=-lamdhip64
AS_IF([test "$mg_root" != /usr],
      [HIP_CPPFLAGS="$HIP_CPPFLAGS -isystem $mg_root/include"
       HIP_LIBS="-L$mg_root/lib -Wl,-rpath,$mg_root/lib $HIP_LIBS"])
mg_cppflags=$CPPFLAGS mg_libs=$LIBS
CPPFLAGS="$CPPFLAGS $HIP_CPPFLAGS" LIBS="$HIP_LIBS $LIBS"
hip_summary="no: $HIPCC is older than 5.2, or does not work with this compiler (see config.log)"
AS_IF([test -n "$HIP_ARCHS"],
      [AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <hip/hip_runtime_api.h>]],
                                       [[hipUUID uuid; return hipDeviceGetUuid(&uuid, 0);]])],
                      [have_hip=yes hip_summary="$HIPCC, architectures $HIP_ARCHS"])])
dnl HIP 5.2 declares this, but does not have it.
AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <hip/hip_runtime_api.h>]], [[return hipLaunchHostFunc(0, 0, 0);]])],
               [HIP_CPPFLAGS="$HIP_CPPFLAGS -DMG_HAVE_HIP_HOST_FUNC"])
CPPFLAGS=$mg_cppflags LIBS=$mg_libs
AC_MSG_RESULT([$have_hip])
AS_IF([test $have_hip = no], [HIP_CPPFLAGS= HIP_LIBS= HIP_ARCHS=])
])
