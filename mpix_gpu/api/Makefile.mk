libmpix_gpu_la_SOURCES += \
    mpix_gpu/api/call.c \
    mpix_gpu/api/call.h \
    mpix_gpu/api/collective.c \
    mpix_gpu/api/datatype.c \
    mpix_gpu/api/halo.c \
    mpix_gpu/api/join.h \
    mpix_gpu/api/message.c \
    mpix_gpu/api/queue.c \
    mpix_gpu/api/request.c
