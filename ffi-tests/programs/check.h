/* Assertions for the C and C++ test programs. */
#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <keel.h>

#define CHECK(condition)                                                                                  \
    do {                                                                                                  \
        if (!(condition)) {                                                                               \
            fprintf(stderr, "%s:%d: %s\nlast error: %s\n", __FILE__, __LINE__, #condition, keel_error_message()); \
            exit(1);                                                                                      \
        }                                                                                                 \
    } while (0)

#define OK(call) CHECK((call) == KEEL_OK)

/* The call returns this status, and its message holds these words. */
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(keel_error_message(), words))

/* The statement throws an exception whose message holds these words. */
#define THROWS(statement, words)                        \
    do {                                                \
        bool thrown = false;                            \
        try {                                           \
            statement;                                  \
        } catch (const std::exception& error) {         \
            thrown = strstr(error.what(), words) != 0;  \
        }                                               \
        CHECK(thrown);                                  \
    } while (0)

#endif
