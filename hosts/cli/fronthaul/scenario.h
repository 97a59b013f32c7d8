// The one JSON file that `balun phy`, `balun ru` and `balun mac` all read, and the slot clock that
// it defines. Times are nanoseconds of CLOCK_TAI, and lengths of time are already slowed down.
#ifndef BALUN_CLI_SCENARIO_H
#define BALUN_CLI_SCENARIO_H

#include <limits.h>

#include "balun/fapi.h"
#include "balun/link.h"
#include "balun/nr.h"
#include "balun/oran.h"
#include "common/report.h"

enum {
  BALUN_MAX_CELLS = 256, // that FAPI can number
  BALUN_MAX_THREADS = 64,
  BALUN_MAX_UES = BALUN_FAPI_MAX_PDUS,
  BALUN_MAX_PROCESSES = 32,
  BALUN_LONGEST_PATTERN = 80,
};

// What a UE can be granted. The first two are also the directions.
typedef enum balun_grant_kind {
  BALUN_UPLINK_GRANT = BALUN_UPLINK,
  BALUN_DOWNLINK_GRANT = BALUN_DOWNLINK,
  BALUN_SPECIAL_GRANT, // the downlink of a special slot, which ends early
  BALUN_GRANT_KINDS,
} balun_grant_kind;

typedef struct balun_ue {
  bool has[BALUN_GRANT_KINDS];
  balun_nr_config configs[BALUN_GRANT_KINDS]; // as in the first cell
} balun_ue;

// When a message may arrive, counted from the start of its symbol on the air.
typedef struct balun_time_window {
  int64_t opens_ns, closes_ns;
} balun_time_window;

typedef struct balun_timeline {
  int slowdown, slots_per_subframe;
  int64_t slot_ns;
  int64_t lead_ns;     // of SLOT.indication, before the slot starts
  int64_t deadline_ns; // of CRC.indication, after it ends
  balun_time_window control, user[2];
  int depth; // slots that can be in hand at once
} balun_timeline;

typedef enum balun_transport {
  BALUN_OVER_MEMORY,
  BALUN_OVER_ETHERNET,
  BALUN_FROM_PCAP
} balun_transport;
typedef enum balun_radio_signal { BALUN_LIVE, BALUN_PREPARED, BALUN_RECORDED } balun_radio_signal;

typedef struct balun_path {
  char text[PATH_MAX]; // empty for none
} balun_path;

// What each of the three programs can be told.
typedef struct balun_program_settings {
  balun_path receiver, transmitter;
  const char *device, *interface; // or NULL
  uint8_t address[6];
  int n_cores, cores[BALUN_MAX_THREADS];
} balun_program_settings;

// The probability of each fate of an uplink packet.
typedef struct balun_impairments {
  double drop, duplicate, reorder, delay;
  int64_t delay_ns;
} balun_impairments;

typedef struct balun_scenario {
  json_t *document; // which holds the strings
  const char *name; // of its shared memory
  int cells, cells_per_thread, antennas;
  balun_nr_carrier carrier; // of the first cell; the others count on from its identity
  char pattern[BALUN_LONGEST_PATTERN + 1]; // empty for FDD
  int n_ues;
  balun_ue ues[BALUN_MAX_UES];
  balun_nr_bounds bounds[2]; // of one thread's cells, with no UEs if that direction is unused

  balun_timeline time;
  balun_transport transport;
  balun_path capture; // that is the transport
  balun_oran_setup setup;
  int vlan, mtu;
  uint16_t eaxc[BALUN_MAX_CELLS][BALUN_NR_MAX_ANTENNAS];

  balun_program_settings phy, ru, mac;
  int iterations, max_dumps;
  bool armed;
  int harq_processes, max_transmissions;

  bool has_ru; // or else the radio is somebody else's
  balun_radio_signal signal;
  balun_path recording;
  const char *channel;
  double snr_db;
  int seed;
  balun_impairments impairments;
} balun_scenario;

// Free the result even if this fails.
balun_status balun_scenario_read(const char *path, balun_scenario **out, balun_error *err);
void balun_scenario_free(balun_scenario *scenario); // NULL is fine

// Whether `balun ru` is at the other end of the fronthaul.
static inline bool balun_scenario_runs_ru(const balun_scenario *s) {
  return s->has_ru && s->transport != BALUN_FROM_PCAP;
}

// ---- Slots. They are numbered from the start of GPS time, as frames are in O-RAN.

#define BALUN_GPS_EPOCH_NS INT64_C(315964819000000000)

static inline int64_t balun_slot_at(const balun_timeline *t, int64_t time_ns) {
  return (time_ns - BALUN_GPS_EPOCH_NS) / t->slot_ns;
}

// Symbols are taken to be equally long, which is off by at most half a microsecond.
static inline int64_t balun_symbol_ns(const balun_timeline *t, int64_t slot, int symbol) {
  return BALUN_GPS_EPOCH_NS + slot * t->slot_ns + symbol * t->slot_ns / BALUN_NR_SYMBOLS;
}

static inline int balun_slots_per_frame(const balun_timeline *t) {
  return 10 * t->slots_per_subframe;
}

// The slot nearest to `near` that has this place in a cycle of so many frames.
static inline int64_t balun_nearest_slot(const balun_timeline *t, int64_t near, int frames,
                                         int frame, int slot) {
  int64_t cycle = (int64_t)frames * balun_slots_per_frame(t);
  int64_t ahead = ((frame * balun_slots_per_frame(t) + slot - near) % cycle + cycle) % cycle;
  return near + (ahead < cycle / 2 ? ahead : ahead - cycle);
}

static inline bool balun_is_too_far_ahead(const balun_timeline *t, int64_t slot, int64_t time_ns) {
  return balun_symbol_ns(t, slot - 1, 0) > time_ns + t->lead_ns;
}

// Whether the clock has been set back from a slot that is in hand. A station that is behind acts as
// of an earlier time, from which its slots also look far ahead, so only the clock itself can tell.
static inline bool balun_is_left_behind(const balun_timeline *t, int64_t slot, int64_t as_of_ns) {
  return balun_is_too_far_ahead(t, slot - 1, as_of_ns) &&
         balun_is_too_far_ahead(t, slot - 1, balun_tai_ns());
}

// Slots repeat every 20 ms, the longest period of a TDD pattern.
static inline int balun_period_slots(const balun_timeline *t) {
  return 2 * balun_slots_per_frame(t);
}

// What the slot holds in that direction, or BALUN_GRANT_KINDS for nothing.
balun_grant_kind balun_scenario_kind(const balun_scenario *s, int64_t slot,
                                     balun_direction direction);

#endif
