// Times whole slots of a receiver, one at a time and with their copies, for `receive --profile`.
#include <stdlib.h>
#include <string.h>

#include "common/process.h"
#include "nr/nr.h"

enum { MOST_RUNS = 2000 };

static double now_us(void) {
  return 1e6 * balun_cli_seconds_now();
}

static int compare(const void *a, const void *b) {
  double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static double median(double *values, int count) {
  qsort(values, count, sizeof *values, compare);
  return values[count / 2];
}

// A grant is known well before its samples, so the plan has reached the device by the start.
static balun_status time_runs(balun_nr_reception *reception, const balun_cli_nr_slot *slot,
                              balun_nr_samples samples, double seconds, double *prepare_us,
                              double *run_us, balun_error *err) {
  double preparing[MOST_RUNS], running[MOST_RUNS], end_us = now_us() + 1e6 * seconds;
  int count = 0;
  do {
    double before_us = now_us();
    BALUN_TRY(balun_nr_reception_prepare(reception, slot->count, slot->configs, err));
    preparing[count] = now_us() - before_us;
    BALUN_TRY(balun_context_wait(balun_nr_reception_buffers(reception).context, err));

    before_us = now_us();
    BALUN_TRY(balun_nr_reception_start(reception, &samples, err));
    BALUN_TRY(balun_nr_reception_wait(reception, NULL, err));
    running[count] = now_us() - before_us;
  } while (++count < MOST_RUNS && now_us() < end_us);

  *prepare_us = median(preparing, count);
  *run_us = median(running, count);
  return BALUN_OK;
}

balun_status balun_cli_nr_time_slots(balun_nr_receiver *receiver, const balun_cli_nr_slot *slot,
                                     const void *grid, double seconds, balun_cli_nr_latency *out,
                                     balun_error *err) {
  balun_nr_reception *reception;
  BALUN_TRY(balun_nr_reception_create(receiver, &reception, err));
  balun_nr_buffers own = balun_nr_reception_buffers(reception);
  memcpy(own.host_grid, grid, balun_nr_grid_bytes(balun_nr_receiver_bounds(receiver)));

  // The first runs leave the grid on the device for the second.
  balun_nr_samples on_host = {.grid = own.host_grid};
  balun_nr_samples on_device = {.grid = own.device_grid, .grid_on_device = true};
  balun_status status =
      time_runs(reception, slot, on_host, seconds / 2, &out->prepare_us, &out->from_host_us, err);
  if (status == BALUN_OK)
    status = time_runs(reception, slot, on_device, seconds / 2, &out->prepare_us,
                       &out->from_device_us, err);
  balun_nr_reception_destroy(reception);
  return status;
}
