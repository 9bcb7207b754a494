/* Whether a queue has failed, and why. */
#pragma once

#include "core/context/context.h"

/* Any thread may call these, and none of them calls the GPU's driver. The first two fail the queue
 * for good and release its stream. The first cause is kept. */
void mg_health_fail(mg_context *context, const char *cause);
void mg_health_fail_as(mg_context *context, int error_class, const char *cause);
/* The same for MPIX_GpuQueue_abort. A host queue also begins no more launches. */
void mg_health_abandon(mg_context *context, const char *cause);
/* The same without telling the peers, who may still be taking this rank's last messages. */
void mg_health_abort(mg_context *context);
/* Returns the cause, or null if the queue has not failed. */
const char *mg_health_failure(mg_context *context);
/* Returns MPI_ERR_TRUNCATE, with a message about `count` truncations, of which the first `known`
 * have been reported. The stream describes only the first since the host's last wait. */
int mg_health_truncation(const mg_context *context, uint64_t known, uint64_t count);

/* For a record of MG_FAULT_COUNT. */
void mg_describe_bad_counts(const mg_wait_record *record, char cause[MG_MESSAGE_BYTES]);
/* The queue that can ask the peer about a wait. A side queue's pairs belong to its main queue. */
mg_context *mg_health_owner_of(mg_context *context, const mg_wait_record *wait);

/* These are for the thread that uses the queue. The first tells the streams on this node of a
 * failure, and the second returns the error of a failed queue. */
void mg_health_tell_streams(mg_context *context);
int mg_health_report(mg_context *context);
/* Passes on the result of a call's launches, and fails the queue if that is an error. */
int mg_health_check_launches(mg_context *context, int status);
