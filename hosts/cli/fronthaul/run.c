// One role in this process: a thread for each station, while the main one reports and writes files.
//
// In real time a station spins, as waking from sleep takes longer than a symbol. On a slowed clock
// it sleeps between steps.
#include <inttypes.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/interrupt.h"
#include "common/process.h"
#include "fronthaul/command.h"
#include "fronthaul/dumps.h"

enum { SECOND_NS = 1000000000, WATCH_EVERY_NS = 20000000, LONGEST_NAP_NS = 1000000, ROLES = 3 };

typedef struct worker {
  balun_station *station;
  const atomic_bool *must_stop;
  pthread_t thread;
  bool is_started, yields;
  balun_error failure;
} worker;

typedef struct program {
  const balun_role_options *options;
  const balun_scenario *scenario;
  balun_pcap_writer capture;
  balun_dumps *dumps;
  atomic_bool must_stop;
  int n_stations;
  balun_station *stations;
  worker workers[BALUN_MAX_THREADS];
} program;

static void *work(void *user) {
  worker *w = user;
  balun_station *station = w->station;
  const balun_timeline *t = &station->scenario->time;
  struct timespec nap = {0, (long)fmin((double)t->slot_ns / BALUN_NR_SYMBOLS / 2, LONGEST_NAP_NS)};

  balun_status status = BALUN_OK;
  while (status == BALUN_OK && !*w->must_stop && !station->is_finished) {
    station->has_backlog = false;
    status = station->role->step(station, balun_tai_ns(), &w->failure);
    if (station->has_backlog)
      continue;
    if (t->slowdown > 1)
      nanosleep(&nap, NULL);
    else if (w->yields)
      sched_yield();
  }

  w->failure.status = status;
  station->is_finished = true;
  return NULL;
}

// ---- Starting

static const balun_program_settings *settings_of(const balun_role *role, const balun_scenario *s) {
  return role == &balun_phy_role ? &s->phy : role == &balun_ru_role ? &s->ru : &s->mac;
}

static balun_status create_stations(program *p, balun_error *err) {
  const balun_role_options *o = p->options;
  const balun_scenario *s = p->scenario;
  int count = s->cells / s->cells_per_thread;
  if (!(p->stations = balun_station_allocate((size_t)count, sizeof *p->stations, err)))
    return err->status;

  for (; p->n_stations < count;) {
    int number = p->n_stations++;
    balun_station *station = &p->stations[number];
    *station = (balun_station){o->role,
                               s,
                               settings_of(o->role, s),
                               number,
                               number * s->cells_per_thread,
                               s->cells_per_thread,
                               .device = o->device,
                               .capture = o->capture ? &p->capture : NULL,
                               .dumps = p->dumps,
                               .slot_limit = (uint64_t)(o->slots + ceil(o->seconds * SECOND_NS /
                                                                        (double)s->time.slot_ns))};
    BALUN_TRY(o->role->create(station, err));
  }
  return BALUN_OK;
}

// Where the three roles' threads outnumber the cores, they take turns.
static balun_status start_worker(program *p, int number, balun_error *err) {
  const balun_program_settings *settings = p->stations[number].settings;
  worker *w = &p->workers[number];
  cpu_set_t cores;
  bool are_few =
      sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) < ROLES * p->n_stations;
  *w = (worker){&p->stations[number], &p->must_stop, .yields = are_few && !settings->n_cores};

  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (settings->n_cores) {
    CPU_ZERO(&cores);
    CPU_SET(settings->cores[number], &cores);
    pthread_attr_setaffinity_np(&attributes, sizeof cores, &cores);
  }
  int cause = pthread_create(&w->thread, &attributes, work, w);
  pthread_attr_destroy(&attributes);

  w->is_started = !cause;
  if (cause)
    return balun_cli_fail(err, BALUN_UNAVAILABLE, "cannot start a thread: %s%s", strerror(cause),
                          settings->n_cores ? ". Its core must be open to the process" : "");
  return BALUN_OK;
}

static balun_status start(program *p, balun_error *err) {
  const balun_role_options *o = p->options;
  if (o->dump)
    BALUN_TRY(balun_dumps_create(p->scenario, o->dump, &p->dumps, err));
  BALUN_TRY(create_stations(p, err));

  balun_cli_catch_interrupts();
  for (int i = 0; i < p->n_stations; i++)
    BALUN_TRY(o->role->open_links(&p->stations[i], err));
  if (o->capture)
    BALUN_TRY(balun_pcap_create(o->capture, &p->capture, err));
  for (int i = 0; i < p->n_stations; i++)
    BALUN_TRY(start_worker(p, i, err));
  return BALUN_OK;
}

// ---- Running

static bool is_over(const program *p, double seconds) {
  int n_finished = 0;
  for (int i = 0; i < p->n_stations; i++) {
    if (p->stations[i].is_finished && p->workers[i].failure.status != BALUN_OK)
      return true;
    n_finished += p->stations[i].is_finished;
  }

  bool has_timed_out =
      p->options->role != &balun_mac_role && p->options->seconds && seconds >= p->options->seconds;
  return n_finished == p->n_stations || has_timed_out || balun_cli_interrupted();
}

static balun_status watch(program *p, balun_error *err) {
  json_t *before = NULL;
  balun_status status = BALUN_OK;

  for (double began = balun_cli_seconds_now(), shown = began;
       status == BALUN_OK && !is_over(p, balun_cli_seconds_now() - began);) {
    nanosleep(&(struct timespec){0, WATCH_EVERY_NS}, NULL);
    if (p->dumps)
      status = balun_dumps_write(p->dumps, err);
    if (p->options->quiet || balun_cli_seconds_now() < shown + 1)
      continue;

    json_t *now = balun_stations_report(p->n_stations, p->stations);
    balun_report_print_live(p->options->role->name, p->scenario->time.slots_per_subframe, before,
                            now);
    json_decref(before);
    before = now;
    shown = balun_cli_seconds_now();
  }

  json_decref(before);
  return status;
}

// ---- Ending

static void stop(program *p) {
  p->must_stop = true;
  for (int i = 0; i < p->n_stations; i++)
    if (p->workers[i].is_started)
      pthread_join(p->workers[i].thread, NULL);
}

static balun_status conclude(program *p, balun_error *err) {
  uint64_t n_wrong = 0;
  for (int i = 0; i < p->n_stations; i++) {
    const balun_error *failure = &p->workers[i].failure;
    if (failure->status != BALUN_OK)
      return balun_cli_fail(err, failure->status, "%s", failure->message);
    n_wrong +=
        p->stations[i].counts[BALUN_UPLINK].wrong + p->stations[i].counts[BALUN_DOWNLINK].wrong;
  }

  if (p->dumps)
    BALUN_TRY(balun_dumps_write(p->dumps, err));
  BALUN_TRY(balun_pcap_finish(&p->capture, err));
  if (n_wrong)
    return balun_cli_fail(err, BALUN_FAILED,
                          "%" PRIu64 " payloads passed their CRC, but are not what was sent",
                          n_wrong);
  return BALUN_OK;
}

balun_status balun_role_run(const balun_role_options *options, const balun_scenario *scenario,
                            json_t **report, balun_error *err) {
  program p = {.options = options, .scenario = scenario};
  balun_status status = start(&p, err);
  bool has_run = status == BALUN_OK;
  if (has_run)
    status = watch(&p, err);

  stop(&p);
  if (has_run)
    *report = balun_stations_report(p.n_stations, p.stations);
  if (status == BALUN_OK)
    status = conclude(&p, err);

  for (int i = 0; i < p.n_stations; i++)
    if (p.stations[i].state)
      options->role->destroy(&p.stations[i]);
  balun_pcap_finish(&p.capture, &(balun_error){0});
  balun_dumps_free(p.dumps);
  free(p.stations);
  return status;
}
