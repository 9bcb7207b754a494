#!/usr/bin/env bash
# The Python package, built by pip over an installation of the build in this directory. PYTHON needs
# setuptools, mpi4py, NumPy and pytest. CuPy, PyTorch, JAX and a GPU are used where they are there.
# TEST_JAX names a folder with JAX, if PYTHON lacks it.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

install_here
python=${PYTHON:-python3}
answer='heat 851.5922, checksum f00925041b8f4f70'
export PYTHONPATH=$scratch/site${PYTHONPATH:+:$PYTHONPATH} PYTHONDONTWRITEBYTECODE=1
# mpi4py's wheels take the MPI that the loader finds.
[[ -z $patched ]] || export LD_LIBRARY_PATH=$lib

has() {
    "$python" -c 'import importlib.util as u, sys; sys.exit(not all(map(u.find_spec, sys.argv[1:])))' "$@"
}

need_package() {
    [[ -e site/mpix_gpu ]] || skip "the package is not built"
    [[ ! -e other-mpi ]] || skip "mpi4py runs on another MPI"
}

need_gpu_for() {
    need_package
    has "$1" || skip "no $1"
    need_installed_gpu
}

# Usage: launch STATUS PATTERN RANKS ARGUMENT...
launch() {
    expect "$1" "$2" "$bin/mpiexec" -n "$3" "$python" -m mpi4py "${@:4}"
}

pip_builds_it_with_our_mpicc_alone() {
    has pip setuptools mpi4py numpy pytest || skip "$python lacks a package"
    cp -r "$source_dir/bindings/python" source
    chmod -R u+w source
    local pip=("$python" -m pip install --no-build-isolation --no-deps --no-index --target site ./source)
    expect failure 'cc is not the mpicc of mpix-gpu' env MPICC=cc "${pip[@]}"
    PATH=$bin:$PATH MPICC='' "${pip[@]}"
    [[ -e site/mpix_gpu/py.typed && -e site/mpix_gpu/_core.pyi ]]
    grep "Version: $(PKG_CONFIG_PATH=$lib/pkgconfig pkg-config --modversion mpix-gpu)$" site/*/METADATA
}

it_says_whether_mpi4py_runs_on_our_mpi() {
    need_package
    local vendor=Open
    "$bin/mpicc" -E -dM -include mpi.h -x c /dev/null | grep -q 'define OPEN_MPI' || vendor=MPICH
    if "$python" -c 'from mpi4py import MPI; print(MPI.get_vendor()[0])' | grep "$vendor"; then
        expect 0 '^0\.[0-9]+\.[0-9]+$' "$python" -c 'import mpix_gpu; print(mpix_gpu.__version__)'
    else
        touch other-mpi
        for imports in mpix_gpu 'mpi4py.MPI, mpix_gpu'; do
            "$python" -c 'import mpi4py.MPI' || [[ $imports == mpix_gpu ]] || continue
            expect failure 'ImportError: mpi4py runs on .*, but mpix_gpu was built for' \
                "$python" -c "import $imports"
        done
    fi
}

# TEST_WHEELS is a folder with the wheels of mpi4py and setuptools.
it_works_beside_the_wheel_of_mpi4py_in_either_order() {
    [[ -d ${TEST_WHEELS-} && -d source ]] || skip "TEST_WHEELS is not set"
    [[ -z $patched ]] || grep -q MPI_File_get_atomicity "$lib/libmpi.so" || skip "the wheel needs MPI-IO"
    unset PYTHONPATH
    "$python" -m venv fresh
    MPICC=$bin/mpicc fresh/bin/pip install --no-index --find-links "$TEST_WHEELS" ./source
    for imports in 'mpix_gpu, mpi4py.MPI' 'mpi4py.MPI, mpix_gpu'; do
        expect 0 '^2' "$bin/mpiexec" -n 2 fresh/bin/python -c "import $imports
with mpix_gpu.Queue(mpi4py.MPI.COMM_WORLD) as q:
    print(q.size)"
    done
}

its_tests_pass() {
    need_package
    for ranks in 1 3; do
        launch 0 ' passed' "$ranks" -m pytest -xq --color=no -p no:cacheprovider source/test \
            --ignore source/test/xla
    done
}

a_script_that_ends_early_ends_well() {
    need_package
    cat >early.py <<'END'
import sys, time, mpix_gpu
from mpi4py import MPI
q = mpix_gpu.Queue(MPI.COMM_WORLD, info={"timeout": 0})
q.call(time.sleep, 0.2)
q.call(print, "the stream has finished", flush=True)
if sys.argv[1] == "finalizes":
    MPI.Finalize()
if sys.argv[1] == "exits":
    q.Recv(bytearray(1))
    sys.exit("left")
END
    expect 0 'the stream has finished' "$python" early.py returns
    expect 0 'the stream has finished' "$python" early.py finalizes
    expect failure 'the program has ended without waiting for it' "$python" early.py exits
}

a_forked_child_leaves_at_once_and_the_queue_goes_on() {
    need_package
    cat >forks.py <<'END'
import os, sys, threading, mpi4py
mpi4py.rc.finalize = False
import mpix_gpu
from mpi4py import MPI
gate, data = threading.Event(), bytearray(1)
with mpix_gpu.Queue(MPI.COMM_WORLD) as q:
    q.call(gate.wait)
    q.Sendrecv(b"7", 0, recvbuf=data)
    if not (child := os.fork()):
        sys.exit(0)
    status = os.waitpid(child, 0)[1]
    gate.set()
print(f"the child's status is {status}, and the data {data.decode()}")
MPI.Finalize()
END
    expect 0 "status is 0, and the data 7" "$python" forks.py
    [[ $(<output) != *Traceback* ]]
}

the_example_solves_with_numpy() {
    need_package
    for ranks in 1 2 4; do
        launch 0 "$answer" "$ranks" "$source_dir/examples/jacobi.py"
    done
    launch 0 "$answer" 4 "$source_dir/examples/jacobi.py" --views
}

the_example_solves_with_torch() {
    need_package
    has torch || skip "no torch"
    launch 0 "$answer" 2 "$source_dir/examples/jacobi.py" torch
}

# Usage: solves_on_a_gpu LIBRARY
solves_on_a_gpu() {
    need_gpu_for "$1"
    launch 0 "$answer" 4 "$source_dir/examples/jacobi.py" "$1"
    launch 0 "$answer" 4 "$source_dir/examples/jacobi.py" "$1" --graph
    launch 0 "$answer" 4 "$source_dir/examples/jacobi.py" "$1" --graph --views
}

the_example_solves_on_a_gpu_with_cupy() {
    solves_on_a_gpu cupy
}

the_example_solves_on_a_gpu_with_torch() {
    solves_on_a_gpu torch
}

the_benchmarks_run() {
    need_package
    MPICC=$bin/mpicc launch 0 '^numpy,host,Halo gather,[0-9.]+(,-?[0-9.]+){2}$' 1 "$source_dir/bench/python-calls.py"
    launch 0 '^halo,[0-9.]+,' 2 "$source_dir/bench/python-stencil.py" --host --side 16 --steps 10
}

need_jax() {
    need_package
    PYTHONPATH+=${TEST_JAX:+:$TEST_JAX}
    [[ ${TEST_JAX-} ]] || has jax || skip "no JAX"
}

# Usage: jax_runs_on PLATFORM RANKS_OF_THE_EXAMPLE
jax_runs_on() {
    export JAX_PLATFORMS=$1 XLA_PYTHON_CLIENT_PREALLOCATE=false
    export PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$scratch/bytecode
    launch 0 ' passed' 3 -m pytest -xq --color=no -p no:cacheprovider source/test/xla
    launch 0 "$answer" "$2" "$source_dir/examples/jacobi-jax.py"
    launch 0 '^mpi4py,[0-9.]+,' 2 "$source_dir/bench/jax-stencil.py" --side 16 --steps 10
}

without_jax_its_module_says_so() {
    need_package
    ! has jax || skip "JAX is installed"
    expect failure 'mpix_gpu.jax needs JAX' "$python" -c 'import mpix_gpu.jax'
}

a_script_of_jax_that_ends_early_ends_well() {
    need_jax
    cat >early-jax.py <<'END'
import jax, mpix_gpu.jax
from mpi4py import MPI
mpix_gpu._queue._LAST_SECONDS = 0.2
q = mpix_gpu.jax.Queue(MPI.COMM_WORLD, jax.devices("cpu")[0], {"timeout": 0})
# XLA runs only a large function on a thread of its own.
jax.jit(lambda x: mpix_gpu.jax.sendrecv(x @ x, q, dest=MPI.PROC_NULL, source=0))(jax.numpy.eye(300))
END
    JAX_PLATFORMS=cpu PYTHONDONTWRITEBYTECODE='' PYTHONPYCACHEPREFIX=$scratch/bytecode \
        expect 0 'the program has ended without waiting for it' "$python" early-jax.py
}

our_declarations_agree_with_the_header_of_xla() {
    need_jax
    "$bin/mpicxx" -std=c++17 -fsyntax-only -Isource/src/mpix_gpu -x c++ source/test/xla/abi.h \
        -isystem "$("$python" -c 'import jaxlib; print(jaxlib.__path__[0])')/include"
}

jax_runs_on_the_cpu() {
    need_jax
    jax_runs_on cpu 2
}

jax_runs_on_a_gpu() {
    need_jax
    need_installed_gpu
    XLA_PYTHON_CLIENT_PREALLOCATE=false "$python" -c 'import jax; jax.devices("gpu")' || skip "JAX has no GPU"
    jax_runs_on '' 4
}

run_cases pip_builds_it_with_our_mpicc_alone it_says_whether_mpi4py_runs_on_our_mpi its_tests_pass \
    it_works_beside_the_wheel_of_mpi4py_in_either_order a_forked_child_leaves_at_once_and_the_queue_goes_on \
    a_script_that_ends_early_ends_well the_example_solves_with_numpy the_example_solves_with_torch \
    the_example_solves_on_a_gpu_with_cupy the_example_solves_on_a_gpu_with_torch the_benchmarks_run \
    without_jax_its_module_says_so a_script_of_jax_that_ends_early_ends_well \
    our_declarations_agree_with_the_header_of_xla jax_runs_on_the_cpu jax_runs_on_a_gpu
