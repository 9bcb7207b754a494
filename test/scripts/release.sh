#!/usr/bin/env bash
# Usage: test/scripts/release.sh [CASE]..., from the build directory
# The product as users get it: from the tarball of `make dist`, from a git URL, and by pip. Each is installed
# outside its source, which is then removed.
# shellcheck source=test/scripts/tap.sh
. "$(dirname "$0")/tap.sh"

options=(--without-cuda --without-hip --without-libfabric CFLAGS=-O0 FCFLAGS=-O0
    "MPICC=$(sed -n 's/^MPICC = //p' Makefile)")
package=$(sed -n 's/^PACKAGE_STRING = //p' Makefile | tr ' ' -)
build_dir=$PWD
unset LD_LIBRARY_PATH

# Usage: install_and_run SOURCE
install_and_run() {
    (cd "$1" && ./configure --prefix="$1.installed" "${options[@]}" && make -j"$(nproc)" install)
    rm -rf "$1"
    expect 0 '^ *1024 |^ *1 KiB' "$1.installed/bin/mpiexec" -n 2 "$1.installed/bin/mpix-gpu-bench" \
        pingpong --backend host --max 1K
}

the_tarball_holds_all_that_git_does() {
    make -s dist
    tar -xzf "$package.tar.gz" -C "$scratch"
    rm "$package.tar.gz"
    git -C "$source_dir" ls-files --error-unmatch configure.ac || skip "this is no git checkout"
    git -C "$source_dir" ls-files | grep -v '^\.' | while read -r file; do
        [[ -e $scratch/$package/$file ]]
    done
}

the_tarball_installs_and_runs() {
    install_and_run "$scratch/$package"
}

a_clone_installs_and_runs() {
    git -C "$source_dir" ls-files --error-unmatch configure.ac || skip "this is no git checkout"
    git clone --depth 1 "file://$source_dir" "$scratch/clone"
    "$scratch/clone/autogen.sh"
    install_and_run "$scratch/clone"
}

# Usage: pip_in FOLDER ARGUMENT...  TEST_WHEELS is a folder with what pip would otherwise download.
pip_in() {
    [[ -e $1 ]] || "${PYTHON:-python3}" -m venv "$1"
    CONFIGURE_FLAGS=${options[*]:0:4} "$1/bin/pip" "${@:2}" --no-index --find-links "$TEST_WHEELS"
}

# Usage: example_runs_in FOLDER
example_runs_in() {
    [[ $(ldd "$1"/lib/*/site-packages/mpix_gpu/_core*.so) == *"$scratch/$1/"*libmpix_gpu.so* ]]
    expect 0 'heat 851.5922, checksum f00925041b8f4f70' "$build_dir/src/layer/mpiexec" -n 2 \
        "$1/bin/python" -m mpi4py jacobi.py
}

need_wheels() {
    [[ -d ${TEST_WHEELS-} ]] || skip "TEST_WHEELS is not set"
    git -C "$source_dir" ls-files --error-unmatch configure.ac || skip "this is no git checkout"
    cd "$scratch" && cp "$source_dir/examples/jacobi.py" . || return
    unset PYTHONPATH MPICC
    # With this, mpi4py runs on the MPI of this build, whichever the default mpicc is.
    MPI4PY_LIBMPI=$(ldd "$build_dir/.libs/libmpix_gpu.so" | awk '$1 ~ /^libmpi(ch)?\.so/ { print $3 }')
    export MPI4PY_LIBMPI
    [[ $MPI4PY_LIBMPI != */libmpich.so* ]] || export "${options[-1]?}" # its wheel cannot load that name
}

pip_installs_a_git_url_over_the_mpi_of_mpi4py() {
    need_wheels
    pip_in from-git install mpi4py numpy
    pip_in from-git install "git+file://$source_dir"
    example_runs_in from-git
}

pip_builds_a_wheel_that_installs_elsewhere() {
    need_wheels
    "${PYTHON:-python3}" -m venv builder
    MPICC=absent expect failure 'MPICC is absent, which is not a program' \
        builder/bin/pip wheel --no-index --find-links "$TEST_WHEELS" "$source_dir"
    MPICC=${options[-1]#*=} pip_in builder wheel --no-deps --wheel-dir wheels "$source_dir"
    rm -r builder
    pip_in from-wheel install wheels/mpix_gpu-*.whl numpy
    example_runs_in from-wheel
}

[[ ! -e $build_dir/../base.done ]] || exec echo 'ok 1 # SKIP this is a patched MPICH'
(($#)) || set -- the_tarball_holds_all_that_git_does the_tarball_installs_and_runs a_clone_installs_and_runs \
    pip_installs_a_git_url_over_the_mpi_of_mpi4py pip_builds_a_wheel_that_installs_elsewhere
run_cases "$@"
