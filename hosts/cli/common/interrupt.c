// Signals go in, and a flag comes out.
#include "common/interrupt.h"

#include <signal.h>
#include <stdatomic.h>
#include <time.h>

static _Atomic time_t first_time;

// `timeout` sends each signal twice, so only one that comes later means that the user insists.
static void note(int number) {
  time_t now = time(NULL), first = 0;
  if (!atomic_compare_exchange_strong(&first_time, &first, now) && now - first > 2) {
    signal(number, SIG_DFL);
    raise(number);
  }
}

void balun_cli_catch_interrupts(void) {
  struct sigaction action = {.sa_handler = note, .sa_flags = SA_RESTART};
  sigaction(SIGINT, &action, NULL);
  sigaction(SIGTERM, &action, NULL);
}

bool balun_cli_interrupted(void) {
  return first_time;
}
