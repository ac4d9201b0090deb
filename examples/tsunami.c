/* Simulates four hours of a tsunami, and prints when and how high it reaches each gauge.
 *
 *     cc tsunami.c $(pkg-config --cflags --libs keel) -o tsunami
 *     ./tsunami chile.grd maule2010_usgs.flt chile_offshore.poi
 */
#include <stdio.h>
#include <stdlib.h>

#include <keel.h>

static void check(keel_status status) {
    if (status != KEEL_OK) {
        fprintf(stderr, "%s\n", keel_error_message());
        exit(1);
    }
}

int main(int argc, char** argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s GRID SOURCE GAUGES\n", argv[0]);
        return 2;
    }
    keel_wave* wave;
    keel_wave_info info;
    keel_device_info device;
    check(keel_wave_create_from_files(argv[1], argv[2], argv[3], NULL, &wave));
    check(keel_wave_get_info(wave, &info, sizeof info));
    check(keel_device_get_info(info.device, &device, sizeof device));
    for (size_t n = 0; n < info.warning_count; ++n) {
        const char* warning;
        check(keel_wave_get_warning(wave, n, &warning));
        fprintf(stderr, "%s\n", warning);
    }

    const uint64_t steps = (uint64_t)(4 * 3600 / info.time_step) + 1;
    check(keel_wave_advance(wave, steps));

    printf("%-20s %13s %11s\n", "gauge", "arrival (min)", "height (m)");
    for (size_t n = 0; n < info.gauge_count; ++n) {
        keel_wave_gauge gauge;
        check(keel_wave_get_gauge(wave, n, &gauge, sizeof gauge));
        if (gauge.arrival_time < 0) {
            printf("%-20s %13s\n", gauge.name, "not yet");
        } else {
            printf("%-20s %13.2f %11.3f\n", gauge.name, gauge.arrival_time / 60, gauge.max_height);
        }
    }
    keel_wave_timings timings;
    check(keel_wave_get_timings(wave, &timings, sizeof timings));
    printf("%lu steps on %zu x %zu nodes took %.1f ms on %s\n", (unsigned long)steps, info.grid.nx, info.grid.ny,
           1e3 * timings.stepping_seconds, device.name);
    keel_wave_free(wave);
    return 0;
}
