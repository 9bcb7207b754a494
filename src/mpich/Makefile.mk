# graft.mk compiles the other files of this folder.
EXTRA_DIST += src/mpich

if GRAFT
include_HEADERS += src/mpich/streams/mpix_stream.h
libmpix_gpu_la_SOURCES += \
    src/mpich/gpu/copier.c \
    src/mpich/gpu/copier.h \
    src/mpich/gpu/copy_stream.c \
    src/mpich/gpu/copy_stream.h \
    src/mpich/gpu/declared.c \
    src/mpich/gpu/declared.h \
    src/mpich/gpu/lending.c \
    src/mpich/gpu/lending.h \
    src/mpich/gpu/memory.c \
    src/mpich/gpu/memory.h \
    src/mpich/gpu/node_reduce.c \
    src/mpich/gpu/node_reduce.h \
    src/mpich/gpu/transfer.c \
    src/mpich/gpu/transfer.h \
    src/mpich/streams/comms.c \
    src/mpich/streams/comms.h \
    src/mpich/streams/enqueue.c \
    src/mpich/streams/plain.c \
    src/mpich/streams/requests.c \
    src/mpich/streams/requests.h \
    src/mpich/streams/streams.c \
    src/mpich/streams/streams.h \
    src/mpich/streams/table.c \
    src/mpich/streams/table.h
endif
