/* A trial of the self-test: a queue on which each rank sends to one peer, and checks every byte
 * that another sends to it. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "harness/harness.h"
#include "harness/queue-info.h"

enum { LARGEST = 4 << 20 };
enum { RECEIVE, SEND };

/* From the best to the worst. After the last, the queue is of no more use. */
enum result { UNUSED, HOLDS, SLOWS, FAILS };

typedef struct finding {
    enum result result;
    char detail[MPI_MAX_INFO_VAL + 256];
} finding;

typedef struct trial {
    harness stream;
    int rank, to, from;
    double seconds; /* of each load */
    char *out, *in;
    MPIX_GpuRequest requests[2];
    uint64_t round, least_rounds; /* of each size under load */
    bool slingshot, defers;
} trial;

enum style { PERSISTENT, START_THEN_WAIT, DIRECT, GRAPH, BROADCAST };

/* Collective. `ordered` is the value of that info key. */
finding trial_open(trial *self, int kind, const char *ordered);
void trial_close(trial *self);
/* An info key's value for the rank that this one sends to. */
info_value trial_ask(const trial *self, const char *key);
/* Replaces the two persistent requests by ones of this size. */
int trial_pair_up(trial *self, int bytes);
/* Collective. It takes half of the time for each of two sizes. */
finding trial_run_under_load(trial *self, int smaller, int larger, enum style style);

finding trial_say(enum result result, const char *detail);
finding trial_result_of(int status);
/* Waits for the stream, unless `status` is an error, and looks for wrong bytes. */
finding trial_check_data(trial *self, int status);
/* These two are collective. The second prints the worst of the ranks' findings, and returns it. */
bool trial_all_say(bool yes);
enum result trial_report(int rank, const char *text, finding mine);

#endif
