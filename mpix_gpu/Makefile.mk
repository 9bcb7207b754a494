include_HEADERS = mpix_gpu/include/mpix_gpu.h
nodist_include_HEADERS = include/mpix_gpu_device.h
CLEANFILES += $(nodist_include_HEADERS)
EXTRA_DIST += mpix_gpu/exports.map mpix_gpu/include/mpix_gpu_device.h

libmpix_gpu_la_SOURCES =
libmpix_gpu_la_LIBADD = $(gpu_libs) -ldl

include mpix_gpu/util/Makefile.mk
include mpix_gpu/kernel/Makefile.mk
include mpix_gpu/backend/Makefile.mk
include mpix_gpu/transport/Makefile.mk
include mpix_gpu/core/Makefile.mk
include mpix_gpu/api/Makefile.mk

include/mpix_gpu_device.h: mpix_gpu/include/mpix_gpu_device.h mpix_gpu/util/pause.h $(kernel_headers) \
    maint/make-device-header
	$(AM_V_GEN)$(MKDIR_P) include && $(srcdir)/maint/make-device-header $(srcdir)/mpix_gpu >$@

mpix_gpu/core/plan/device_request.lo: include/mpix_gpu_device.h

make_man = $(srcdir)/maint/make-man $(srcdir)/mpix_gpu/include/mpix_gpu.h

install-data-local:
	$(make_man) '$(DESTDIR)$(mandir)/man3'

uninstall-local:
	rm -f '$(DESTDIR)$(mandir)'/man3/MPIX_Gpu*.3
