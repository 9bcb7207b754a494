/* Hands file descriptors to the job's other processes on this machine, over an abstract Unix
 * socket. That needs no right to the owner's entry in /proc, which a rank lacks if it has a user
 * namespace of its own, or if the owner is not dumpable.
 *
 * Any process can reach the socket. Only one that has a descriptor's random key gets it, and keys
 * travel only among the ranks. Any thread may call these. */
#pragma once

#include <stdint.h>

typedef struct mg_descriptor_key {
    uint64_t of_socket; /* without it there is no answer, not even a refusal */
    uint64_t own[2];
} mg_descriptor_key;

/* It is sent as plain bytes. */
typedef struct mg_descriptor {
    int32_t pid, fd; /* of its owner, and there */
    uint64_t socket; /* the number in the socket's name */
    mg_descriptor_key key;
} mg_descriptor;

/* Takes the descriptor over, and closes it if that fails. A thread answers while any is offered. */
int mg_descriptor_offer(int fd, mg_descriptor *offered);
/* Ends the offer, and closes the descriptor. */
void mg_descriptor_close(const mg_descriptor *offered);

/* Returns a copy, or -1 with errno set: to ESTALE if its owner does not offer it, and to ETIMEDOUT
 * if the owner has not answered for 10 s, as when it is stopped. */
int mg_descriptor_fetch(const mg_descriptor *offered);
