/* Measures a rank's descriptors, mappings and memory, and tells a leak from a pool that grows
 * once. */
#include "footprint.h"

#include <dirent.h>
#include <malloc.h>
#include <stdio.h>
#include <string.h>

#include "support.h"

int count_descriptors(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (folder && readdir(folder))
        count++;
    assert_true(folder && !closedir(folder));
    return count;
}

static int survey_segments(long long *bytes)
{
    int count = 0;
    char line[512], *end;
    FILE *maps = fopen("/proc/self/maps", "re");
    while (maps && fgets(line, sizeof line, maps)) {
        if (!strstr(line, "memfd:mpix-gpu"))
            continue;
        const long long first = strtoll(line, &end, 16);
        *bytes += strtoll(end + 1, NULL, 16) - first;
        count++;
    }
    assert_true(maps && !fclose(maps));
    return count;
}

int count_segments(void)
{
    return survey_segments(&(long long){0});
}

long long segment_bytes(void)
{
    long long bytes = 0;
    survey_segments(&bytes);
    return bytes;
}

long long heap_bytes(void)
{
    const struct mallinfo2 heap = mallinfo2();
    return (long long)heap.uordblks + (long long)heap.hblkhd;
}

footprint measure_footprint(void)
{
    /* The peers' releases arrive before the control messages of a match, and the wait collects
     * them. */
    MPIX_GpuRequest requests[2];
    OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    EXPECT_DATA();
    barrier();
    OK(MPIX_GpuMatchall(2, requests));
    EXPECT_DATA();
    barrier();
    const footprint now = {heap_bytes(), (long long)harness_device_bytes(stream),
                           count_descriptors(), count_segments()};
    barrier();
    return now;
}

static bool on_any_rank(int holds)
{
    harness_allreduce(&holds, 1, MPI_INT, MPI_LOR);
    return holds;
}

bool heap_grows(footprint_step *step, void *context, int warm, int count)
{
    int number = 0;
    while (number < warm)
        step(number++, context);
    footprint before = measure_footprint();
    bool grows = true;
    /* The pools of a provider or an MPI grow once, at whichever moment is their busiest: that of
     * sockets by 1.4 MB. A leak goes on. Twice the steps make even an array that doubles grow. */
    for (int times = 1; times <= 4; times *= 2) {
        for (const int end = number + times * count; number < end; number++)
            step(number, context);
        const footprint now = measure_footprint();
        if (now.device > before.device + (long long)(16 * MIB) * size ||
            now.descriptors > before.descriptors + 2 || now.segments > before.segments + 4)
            harness_die(
                "rank %d has grown by %lld bytes of the GPU, %d descriptors and %d segments", rank,
                now.device - before.device, now.descriptors - before.descriptors,
                now.segments - before.segments);
        grows &= now.heap > before.heap + (long long)(256 * KIB);
        if (grows)
            fprintf(stderr, "# the heap of rank %d has grown by %lld bytes in %d steps\n", rank,
                    now.heap - before.heap, times * count);
        if (!on_any_rank(grows))
            return false;
        before.heap = now.heap;
    }
    return true;
}
