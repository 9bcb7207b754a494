#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static _Thread_local char last_message[MG_MESSAGE_BYTES];

void mg_message_set(const char *format, ...)
{
    char text[MG_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_message, text, strlen(text) + 1);
}

const char *mg_message(void)
{
    return last_message;
}
