/* Multiplies on the default device, and prints where that worked or why it did not. */
#include "check.h"

int main(void) {
    keel_buffer* buffers[2] = {NULL, NULL};
    keel_view views[2];
    keel_status status = KEEL_OK;
    for (int n = 0; n < 2 && !status; ++n) {
        status = keel_buffer_create(KEEL_DEVICE_DEFAULT, KEEL_TYPE_F64, 4, 4, KEEL_BUFFER_UNINITIALIZED, &buffers[n]);
        if (!status) OK(keel_buffer_get_view(buffers[n], &views[n]));
    }
    if (!status) status = keel_matrix_multiply(&views[0], &views[1], &views[1], 0, 1, 0);
    if (status) printf("%s: %s\n", keel_status_name(status), keel_error_message());
    else printf("worked on %d\n", views[0].device);
    keel_buffer_free(buffers[0]);
    keel_buffer_free(buffers[1]);
    return 0;
}
