# shellcheck shell=bash
# Much of a test's time goes into timeouts, so two jobs run side by side. Ranks that poll give their core
# to any other work for a whole time slice, so each job keeps to its own cores.

allowed_cores() {
    sed -n 's/^Cpus_allowed_list:\s*//p' /proc/self/status | tr , '\n' | while read -r range; do
        seq "${range%-*}" "${range#*-}"
    done
}

# Usage: on_cores "CORE..." FUNCTION, in a subshell
on_cores() {
    taskset --cpu-list --pid "${1// /,}" "$BASHPID" >/dev/null
    # Open MPI would bind its ranks to the machine's first cores.
    export OMPI_MCA_hwloc_base_binding_policy=none PRTE_MCA_hwloc_default_binding_policy=none
    "$2" </dev/null
    exit 0
}

# Usage: side_by_side FUNCTION FUNCTION  With TEST_JOBS=1, or on one core, they run one after the other.
# It fails only if a job is cut short.
side_by_side() {
    local cores half
    mapfile -t cores < <(allowed_cores)
    half=$((${#cores[@]} / 2))
    if ((half == 0)) || [[ ${TEST_JOBS-} == 1 ]]; then
        "$1"
        "$2"
        return 0
    fi
    # A pipeline, since Ctrl-C does not reach a job in the background.
    { on_cores "${cores[*]:0:half}" "$1" >&3 | on_cores "${cores[*]:half}" "$2"; } 3>&1
    [[ ${PIPESTATUS[*]} == '0 0' ]]
}
