#!/usr/bin/env bash
# Usage: test/scripts/release.sh [CASE]..., from the build directory
# The product as users get it: from the tarball of `make dist`, and from a git URL. Each is installed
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

[[ ! -e $build_dir/../base.done ]] || exec echo 'ok 1 # SKIP this is a patched MPICH'
(($#)) || set -- the_tarball_holds_all_that_git_does the_tarball_installs_and_runs a_clone_installs_and_runs
run_cases "$@"
