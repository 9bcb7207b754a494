/* What the library writes to standard error. */
#ifndef TEST_LOG_H
#define TEST_LOG_H

#include "support.h"

void log_begin(void);
/* Ends the capture, once the words have come unless they are null. The text lasts until the next.
 */
const char *log_end(const char *words);

void expect_words_at(const char *text, const char *words, const char *file, int line);
#define EXPECT_WORDS(text, words) expect_words_at(text, words, __FILE__, __LINE__)

#endif
