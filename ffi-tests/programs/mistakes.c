/* Makes the mistake that its argument names, for the sanitizers to find. */
#include <limits.h>

#include "check.h"

static keel_buffer* create(keel_view* view) {
    keel_buffer* buffer;
    OK(keel_buffer_create(KEEL_DEVICE_CPU, KEEL_TYPE_I32, 1, 100, 0, &buffer));
    OK(keel_buffer_get_view(buffer, view));
    return buffer;
}

int main(int count, char** arguments) {
    keel_view view;
    keel_buffer* buffer = create(&view);
    int* values = view.data;
    if (strcmp(arguments[1], "overrun") == 0) values[100] = 1;
    if (strcmp(arguments[1], "overflow") == 0) values[0] = INT_MAX - 1 + count;
    keel_buffer_free(buffer);
    if (strcmp(arguments[1], "stale") == 0) values[0] = 1;
    /* Several, since a stale pointer on the stack can hide one. */
    for (int n = 0; n < 9 && strcmp(arguments[1], "leak") == 0; ++n) create(&view);
    return 0;
}
