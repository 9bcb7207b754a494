/* Captures what the library writes to standard error. */
#include "log.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LIMIT_MS = 30000 };

static int kept, capture;

void log_begin(void)
{
    kept = dup(STDERR_FILENO);
    capture = memfd_create("log", 0);
    assert_true(kept >= 0 && capture >= 0 && dup2(capture, STDERR_FILENO) >= 0);
}

const char *log_end(const char *words)
{
    static char text[1 << 16];
    for (int waited = 0;; waited++, usleep(1000)) {
        const ssize_t length = pread(capture, text, sizeof text - 1, 0);
        text[length > 0 ? length : 0] = 0;
        if (!words || strstr(text, words) || waited == LIMIT_MS)
            break;
    }
    dup2(kept, STDERR_FILENO);
    close(kept);
    close(capture);
    if (words)
        EXPECT_WORDS(text, words);
    return text;
}

void expect_words_at(const char *text, const char *words, const char *file, int line)
{
    if (!strstr(text, words))
        harness_die("%s:%d: rank %d wanted \"%s\" in:\n%s", file, line, rank, words, text);
}
