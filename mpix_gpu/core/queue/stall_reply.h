/* The two ends of a stall query: what a waiting rank asks, and what its peer answers. Only the
 * watchdog calls these. */
#pragma once

#include "core/queue/queue.h"

mg_stall_question mg_stall_question_for(mg_queue *queue, const mg_wait_record *wait);
mg_stall_reply mg_stall_reply_for(mg_queue *queue, int peer, const mg_stall_question *query);
