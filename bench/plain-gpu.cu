// Usage: mpiexec -n N plain-gpu
// Times MPI's own calls on cudaMalloc memory, with no kernel between them: one way of a ping-pong
// between ranks 0 and 1, and a sum of doubles over all ranks. It prints microseconds, as the median
// of some batches. It has no call of ours, so one source builds on any GPU-aware MPI.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <vector>

namespace
{

constexpr int BATCHES = 9, MOST_DOUBLES = 8 << 20;
int rank, size;
double *in, *out;

template <class Step> double median_time(int steps, Step step)
{
    std::vector<double> times;
    for (int batch = -1; batch < BATCHES; batch++) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double began = MPI_Wtime();
        for (int i = 0; i < steps; i++)
            step();
        if (batch >= 0)
            times.push_back((MPI_Wtime() - began) * 1e6 / steps);
    }
    std::sort(times.begin(), times.end());
    return times[BATCHES / 2];
}

void expect_last(int count, double wanted)
{
    double found = 0;
    cudaMemcpy(&found, in + count - 1, sizeof found, cudaMemcpyDeviceToHost);
    if (found != wanted) {
        std::fprintf(stderr, "rank %d has %g in the place of %g\n", rank, found, wanted);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
}

void time_pingpong(int count)
{
    const double time = median_time(count > 1 << 17 ? 20 : 100, [&] {
        for (int sender = 0; rank < 2 && sender < 2; sender++)
            if (rank == sender)
                MPI_Send(out, count, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD);
            else
                MPI_Recv(in, count, MPI_DOUBLE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    });
    if (rank < 2)
        expect_last(count, !rank + 1);
    if (rank == 0)
        std::printf("pingpong  %9zu B %10.2f\n", count * sizeof(double), time / 2);
}

void time_sum(int count)
{
    const double time =
        median_time(count > 1 << 17   ? 2
                    : count > 1 << 10 ? 20
                                      : 100,
                    [&] { MPI_Allreduce(out, in, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD); });
    expect_last(count, size * (size + 1) / 2);
    if (rank == 0)
        std::printf("allreduce %9zu B %10.2f\n", count * sizeof(double), time);
}

} // namespace

int main(int argc, char **argv)
{
    int devices = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (size < 2 || cudaGetDeviceCount(&devices) || cudaSetDevice(rank % devices) ||
        cudaMalloc(&in, MOST_DOUBLES * sizeof(double)) ||
        cudaMalloc(&out, MOST_DOUBLES * sizeof(double))) {
        std::fprintf(stderr, "plain-gpu needs two ranks or more, and a GPU\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    const std::vector<double> own(MOST_DOUBLES, rank + 1);
    cudaMemcpy(out, own.data(), MOST_DOUBLES * sizeof(double), cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();
    for (int count = 2; count <= MOST_DOUBLES; count *= 4)
        time_pingpong(count);
    for (const int count : {1, 1 << 10, 1 << 13, 1 << 17, 1 << 21})
        time_sum(count);
    return MPI_Finalize();
}
