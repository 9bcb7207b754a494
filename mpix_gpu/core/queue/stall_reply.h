/* The two ends of an inquiry: what a waiting rank asks, and what its peer answers. Both are for the
 * watchdog's thread. */
#ifndef MG_CORE_QUEUE_STALL_REPLY_H
#define MG_CORE_QUEUE_STALL_REPLY_H

#include "core/queue/queue.h"

mg_stall_question mg_stall_question_for(mg_queue *queue, const mg_wait_record *wait);
mg_stall_reply mg_stall_reply_for(mg_queue *queue, int peer, const mg_stall_question *query);

#endif
