"""Every rank runs every test: mpiexec -n 3 python -m mpi4py -m pytest -x bindings/python/test"""

import contextlib
import threading

import numpy
import pytest
from mpi4py import MPI

import mpix_gpu

DELAY_CYCLES = 200_000_000


class NumPy:
    stream = None

    def current(self):
        return contextlib.nullcontext()

    def array(self, values):
        return numpy.array(values)

    def host(self, array):
        return array

    def cast(self, array, name):
        if name == "bfloat16":
            return array.astype(pytest.importorskip("ml_dtypes").bfloat16)
        return array.astype(name)


class TorchOnHost(NumPy):
    def __init__(self):
        self.torch = pytest.importorskip("torch")

    def array(self, values):
        values = numpy.array(values)
        flat = bytearray(values.tobytes("A"))
        tensor = self.torch.frombuffer(flat, dtype=getattr(self.torch, values.dtype.name))
        strides = [stride // values.itemsize for stride in values.strides]
        return tensor.as_strided(values.shape, strides)

    def host(self, array):
        return numpy.array(array.tolist())

    def cast(self, array, name):
        return array.to(getattr(self.torch, name))


class TorchOnGpu(TorchOnHost):
    def __init__(self):
        super().__init__()
        if not self.torch.cuda.is_available():
            pytest.skip("no GPU")
        self.new_stream, self.synchronize = self.torch.cuda.Stream, self.torch.cuda.synchronize
        self.stream = self.new_stream()

    def current(self, stream=None):
        return self.torch.cuda.stream(stream or self.stream)

    def handle(self, stream):
        return stream.cuda_stream

    def delay(self):
        self.torch.cuda._sleep(DELAY_CYCLES)

    def array(self, values):
        return super().array(values).cuda()

    def capture(self, work, stream=None):
        graph = self.torch.cuda.CUDAGraph()
        with self.torch.cuda.graph(graph, stream=stream or self.stream):
            work()
        return graph.replay


class CuPy:
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")
        try:
            self.cupy.cuda.runtime.getDeviceCount()
        except RuntimeError:
            pytest.skip("no GPU")
        self.stream, self.synchronize = self.new_stream(), self.cupy.cuda.runtime.deviceSynchronize

    def new_stream(self):
        return self.cupy.cuda.Stream(non_blocking=True)

    def current(self, stream=None):
        return stream or self.stream

    def handle(self, stream):
        return stream.ptr

    def delay(self):
        spin = f"for (long long end = clock64() + {DELAY_CYCLES}; clock64() < end;) {{}}"
        kernel = self.cupy.RawKernel(f'extern "C" __global__ void delay() {{ {spin} }}', "delay")
        kernel((1,), (1,), ())

    def array(self, values):
        return self.cupy.array(numpy.array(values))

    def host(self, array):
        return array.get()

    def cast(self, array, name):
        if name == "bfloat16" and int(self.cupy.__version__.split(".")[0]) < 14:
            pytest.skip("this CuPy has no bfloat16")
        return NumPy.cast(self, array, name)

    def capture(self, work, stream=None):
        with self.current(stream) as captured:
            captured.begin_capture()
            work()
            graph = captured.end_capture()
        return lambda: graph.launch(self.stream)


@pytest.fixture(params=[NumPy, TorchOnHost, CuPy, TorchOnGpu])
def lib(request):
    library = request.param()
    with library.current():
        yield library


@pytest.fixture
def ring():
    """The first dimension goes round the ranks, and in the second each is its own neighbour."""
    comm = MPI.COMM_WORLD.Create_cart([MPI.COMM_WORLD.size, 1], [True, True])
    yield comm
    comm.Free()


def make_queue(comm, stream):
    with mpix_gpu.Queue(comm, stream) as queue:
        queue.previous, queue.next = comm.Shift(0, 1)
        yield queue


@pytest.fixture
def q(ring, lib):
    yield from make_queue(ring, lib.stream)


@pytest.fixture
def host(ring):
    yield from make_queue(ring, None)


@pytest.fixture
def gate(host):
    """The stream of `host` runs nothing until this is set."""
    event = threading.Event()
    host.call(event.wait)
    yield event
    event.set()


@pytest.fixture
def fails():
    @contextlib.contextmanager
    def expect(error_class, words):
        with pytest.raises(mpix_gpu.Error, match=words) as caught:
            yield
        assert caught.value.Get_error_class() == error_class

    return expect
