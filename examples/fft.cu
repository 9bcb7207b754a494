// A 3-D Fourier transform of a cube that is cut into slabs. Each rank transforms its planes, an
// alltoall transposes the slabs, and each rank transforms along the third axis. The CPU waits only
// at the end. With nvcc it needs -lcufft. Otherwise the transforms are plain sums.
#include <cmath>

#include "portable.h"

enum { SIDE = 24, PLANE = SIDE * SIDE };

#ifdef __CUDACC__
#include <cufft.h>

// `count` transforms of `rank` dimensions, in place. Their elements are `stride` apart, and each
// begins `apart` after the previous one. Planning may block the GPU, so it is done in advance.
struct transform {
    cufftHandle plan;

    transform(int rank, int count, int stride, int apart)
    {
        int sides[] = {SIDE, SIDE, SIDE};
        if (cufftPlanMany(&plan, rank, sides, sides, stride, apart, sides, stride, apart, CUFFT_Z2Z,
                          count) ||
            cufftSetStream(plan, stream))
            die("cuFFT cannot make a plan");
    }

    void operator()(double *data) const
    {
        auto *numbers = reinterpret_cast<cufftDoubleComplex *>(data);
        if (cufftExecZ2Z(plan, numbers, numbers, CUFFT_FORWARD))
            die("cuFFT has failed");
    }
};
#else
struct transform {
    int rank, count, stride, apart;

    ANYWHERE static void along(double *line, long step)
    {
        double sums[SIDE][2] = {};
        for (int k = 0; k < SIDE; k++)
            for (int n = 0; n < SIDE; n++) {
                const double *term = line + 2 * step * n, angle = -2 * M_PI * (k * n % SIDE) / SIDE;
                sums[k][0] += term[0] * cos(angle) - term[1] * sin(angle);
                sums[k][1] += term[0] * sin(angle) + term[1] * cos(angle);
            }
        for (int k = 0; k < 2 * SIDE; k++)
            line[2 * step * (k / 2) + k % 2] = sums[k / 2][k % 2];
    }

    void operator()(double *data) const
    {
        for_each(count, [self = *this, data] KERNEL(long which) {
            double *first = data + 2 * which * self.apart;
            const long numbers = self.rank == 1 ? SIDE : self.rank == 2 ? PLANE : SIDE * PLANE;
            for (long step = 1; step < numbers; step *= SIDE)
                for (long at = 0; at < numbers; at++)
                    if (at / step % SIDE == 0)
                        along(first + 2 * at * self.stride, step * self.stride);
        });
    }
};
#endif

// Returns `count` of the cube's complex numbers from `first` on, as real and imaginary parts.
static double *make_input(int first, int count)
{
    double *data = allocate(2 * count);
    for_each(2 * count,
             [=] KERNEL(int i) { data[i] = (2 * first + i) * 7919U % 1009 / 1009.0 - 0.5; });
    return data;
}

int main()
{
    int rank, size;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (SIDE % size)
        die("the number of ranks must divide 24");
    open_device(rank);
    const int thickness = SIDE / size, slab = thickness * PLANE, strip = thickness * SIDE;
    const transform planes{2, thickness, 1, PLANE}, pencils{1, strip, strip, 1},
        cube{3, 1, 1, SIDE * PLANE};
    double *whole = make_input(0, SIDE * PLANE), *in = make_input(rank * slab, slab),
           *out = allocate(2 * slab);
    cube(whole);

    // This type selects each rank's rows from all of our planes, so no kernel has to pack them.
    MPI_Datatype rows, share;
    MPI_Type_vector(thickness, strip, PLANE, MPI_C_DOUBLE_COMPLEX, &rows);
    MPI_Type_create_resized(rows, 0, static_cast<MPI_Aint>(2 * sizeof(double) * strip), &share);
    MPI_Type_commit(&share);

    MPIX_GpuQueue_create(MPI_COMM_WORLD, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    planes(in);
    MPIX_GpuAlltoall(in, 1, share, out, slab / size, MPI_C_DOUBLE_COMPLEX, queue);
    pencils(out);
    MPIX_GpuQueue_free(&queue);
    MPI_Type_free(&share);
    MPI_Type_free(&rows);

    // This rank now has its rows of every plane.
    const std::vector<double> found = to_host(out, 2 * slab),
                              wanted = to_host(whole, 2 * SIDE * PLANE);
    double error = 0;
    for (int i = 0; i < 2 * slab; i++)
        error += std::abs(found[i] -
                          wanted[i / (2 * strip) * 2 * PLANE + 2 * rank * strip + i % (2 * strip)]);
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    error /= 2 * SIDE * PLANE;
    if (rank == 0)
        std::printf("%s the transform on one rank: the mean difference is %.1e\n",
                    error < 1e-11 ? "agrees with" : "DIFFERS from", error);
    MPI_Finalize();
    return error < 1e-11 ? 0 : 1;
}
