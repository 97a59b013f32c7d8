// A scenario's JSON goes in, and comes out checked, with its defaults, its clock and its bounds.
// docs/fronthaul.md lists the settings.
#include "fronthaul/scenario.h"

#include <math.h>
#include <netinet/ether.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "files/files.h"
#include "fronthaul/cells.h"

enum { MOST_DEPTH = 64, LONGEST_US = 100000 };

typedef balun_settings_group group;

static group open_group(group *top, const char *name) {
  return balun_group_open(top, name, balun_group_value(top, name));
}

// A relative path starts in the scenario's folder.
static void read_path(group *g, const char *key, const char *file, balun_path *out) {
  const char *text = NULL, *slash = strrchr(file, '/');
  balun_group_text(g, key, &text);
  if (!text)
    return;

  int folder_length = slash && *text != '/' ? (int)(slash + 1 - file) : 0;
  if (snprintf(out->text, sizeof out->text, "%.*s%s", folder_length, file, text) >= PATH_MAX)
    balun_group_fail(g, key, "the path is too long");
}

// ---- Time

static int64_t read_length(group *g, const char *key, double usual_slots, const balun_timeline *t) {
  double us = usual_slots * 1000 / t->slots_per_subframe;
  balun_group_real(g, key, 0, LONGEST_US, &us);
  return llround(us * 1000 * t->slowdown);
}

// A window is written as O-RAN has it: the least and the most time before the symbol, or after it.
static balun_time_window read_window(group *g, const char *key, double least_slots,
                                     double most_slots, bool is_before, const balun_timeline *t) {
  double slot_us = 1000.0 / t->slots_per_subframe;
  double least = least_slots * slot_us, most = most_slots * slot_us;
  json_t *pair = balun_group_value(g, key);
  if (pair && (json_unpack(pair, "[FF!]", &least, &most) || least < 0 || most <= least ||
               most > LONGEST_US)) {
    balun_group_fail(g, key, "expected [least, most], from 0 to %d", LONGEST_US);
    return (balun_time_window){0};
  }

  int64_t least_ns = llround(least * 1000 * t->slowdown),
          most_ns = llround(most * 1000 * t->slowdown);
  return is_before ? (balun_time_window){-most_ns, -least_ns}
                   : (balun_time_window){least_ns, most_ns};
}

// By default SLOT.indication comes a third into a slot, when the one before has been decoded.
static void read_timing(group *top, balun_timeline *t) {
  group g = open_group(top, "timing");
  balun_group_integer(&g, "slowdown", 1, 10000, &t->slowdown);
  t->slot_ns = (int64_t)t->slowdown * 1000000 / t->slots_per_subframe;
  t->lead_ns = read_length(&g, "lead_us", 2.65, t);
  t->deadline_ns = read_length(&g, "deadline_us", 1, t);
  t->control = read_window(&g, "control_us", 0.2, 2, true, t);
  t->user[BALUN_DOWNLINK] = read_window(&g, "downlink_us", 0.1, 1.4, true, t);
  t->user[BALUN_UPLINK] = read_window(&g, "uplink_us", 0.1, 0.8, false, t);
  balun_group_close(&g);

  if (t->lead_ns < -t->control.opens_ns || t->lead_ns < -t->user[BALUN_DOWNLINK].opens_ns)
    balun_group_fail(&g, "lead_us", "must be at least the most of control_us and of downlink_us");
  t->depth = 5 + (int)((t->lead_ns + t->user[BALUN_UPLINK].closes_ns) / t->slot_ns);
  if (t->depth > MOST_DEPTH)
    balun_group_fail(&g, "lead_us", "with the most of uplink_us, it must be under %d slots",
                     MOST_DEPTH - 4);
}

// ---- The fronthaul and the programs

static void read_eaxcs(group *g, balun_scenario *s) {
  json_t *lists = balun_group_value(g, "eaxc");
  bool taken[1 << 16] = {0};

  for (int cell = 0; cell < s->cells; cell++) {
    int ids[BALUN_NR_MAX_ANTENNAS];
    for (int antenna = 0; antenna < s->antennas; antenna++)
      ids[antenna] = 16 * cell + antenna;

    if (lists && (json_array_size(lists) != (size_t)s->cells ||
                  balun_group_integers(g, "eaxc", json_array_get(lists, (size_t)cell), 0xFFFF,
                                       s->antennas, ids) != s->antennas))
      balun_group_fail(g, "eaxc", "expected a list for each cell, with an eAxC for each antenna");

    for (int antenna = 0; antenna < s->antennas; antenna++) {
      if (taken[ids[antenna]])
        balun_group_fail(g, "eaxc", "%d is there twice", ids[antenna]);
      taken[ids[antenna]] = true;
      s->eaxc[cell][antenna] = (uint16_t)ids[antenna];
    }
  }
}

static void read_fronthaul(group *top, const char *file, balun_scenario *s) {
  group g = open_group(top, "fronthaul");
  s->transport = balun_group_choice(&g, "transport", "memory|ethernet|pcap", BALUN_OVER_MEMORY);
  read_path(&g, "file", file, &s->capture);
  if ((s->transport == BALUN_FROM_PCAP) != (*s->capture.text != 0))
    balun_group_fail(&g, "file", "goes with the transport pcap, which needs it");
  if (s->transport != BALUN_OVER_MEMORY && s->cells_per_thread != s->cells)
    balun_group_fail(top, "cells_per_thread", "only the transport memory has several threads");

  s->mtu = s->transport == BALUN_OVER_MEMORY ? 9000 : 1500;
  balun_group_integer(&g, "mtu", 128, BALUN_ORAN_MAX_MTU, &s->mtu);
  balun_group_integer(&g, "vlan", 0, 4094, &s->vlan);

  balun_iq_format *format = &s->setup.format;
  format->compression = balun_group_choice(&g, "compression", "none|bfp", BALUN_BLOCK_FLOAT);
  format->width = format->compression == BALUN_BLOCK_FLOAT ? 9 : 16;
  balun_group_integer(&g, "iq_width", 1, 16, &format->width);
  balun_group_flag(&g, "compression_header", &s->setup.has_header);
  s->setup.n_prb = s->carrier.n_size_grid;

  read_eaxcs(&g, s);
  balun_group_close(&g);
}

static void read_cores(group *g, const balun_scenario *s, balun_program_settings *p) {
  p->n_cores = balun_group_integers(g, "cores", balun_group_value(g, "cores"), CPU_SETSIZE - 1,
                                    BALUN_MAX_THREADS, p->cores);
  if (p->n_cores && p->n_cores != s->cells / s->cells_per_thread)
    balun_group_fail(g, "cores", "expected one for each of %d threads",
                     s->cells / s->cells_per_thread);
}

static void read_end(group *g, const char *file, const balun_scenario *s,
                     balun_program_settings *p) {
  read_cores(g, s, p);
  balun_group_text(g, "device", &p->device);
  read_path(g, "receiver", file, &p->receiver);
  read_path(g, "transmitter", file, &p->transmitter);
  balun_group_text(g, "interface", &p->interface);
  if (p->interface && s->transport != BALUN_OVER_ETHERNET)
    balun_group_fail(g, "interface", "needs fronthaul.transport to be ethernet");

  const char *text = NULL;
  struct ether_addr address;
  balun_group_text(g, "address", &text);
  // ether_aton_r passes over whatever follows the sixth byte.
  if (text && strlen(text) < sizeof "02:00:00:00:00:01" && ether_aton_r(text, &address))
    memcpy(p->address, &address, sizeof p->address);
  else if (text)
    balun_group_fail(g, "address", "expected an Ethernet address, such as 02:00:00:00:00:01");
}

static void read_ru(group *top, const char *file, balun_scenario *s) {
  group g = open_group(top, "ru");
  read_end(&g, file, s, &s->ru);
  bool is_emulated = true;
  balun_group_flag(&g, "emulated", &is_emulated);
  s->has_ru = is_emulated;

  read_path(&g, "recording", file, &s->recording);
  s->signal = balun_group_choice(&g, "signal", "live|prepared|recording",
                                 *s->recording.text ? BALUN_RECORDED : BALUN_LIVE);
  if ((s->signal == BALUN_RECORDED) != (*s->recording.text != 0))
    balun_group_fail(&g, "recording", "goes with the signal recording, which needs it");
  balun_group_text(&g, "channel", &s->channel);
  balun_group_real(&g, "snr_db", -50, 100, &s->snr_db);
  balun_group_integer(&g, "seed", 0, INT32_MAX, &s->seed);

  balun_impairments *fates = &s->impairments;
  balun_group_real(&g, "drop", 0, 1, &fates->drop);
  balun_group_real(&g, "duplicate", 0, 1, &fates->duplicate);
  balun_group_real(&g, "reorder", 0, 1, &fates->reorder);
  balun_group_real(&g, "delay", 0, 1, &fates->delay);
  fates->delay_ns = read_length(&g, "delay_us", 2, &s->time);
  if (fates->drop + fates->duplicate + fates->reorder + fates->delay > 1 + 1e-9)
    balun_group_fail(&g, "drop", "with duplicate, reorder and delay, it is more than 1");
  balun_group_close(&g);
}

static void read_programs(group *top, const char *file, balun_scenario *s) {
  group phy = open_group(top, "phy");
  read_end(&phy, file, s, &s->phy);
  balun_group_integer(&phy, "iterations", 1, 100, &s->iterations);
  balun_group_integer(&phy, "max_dumps", 1, INT32_MAX, &s->max_dumps);
  balun_group_flag(&phy, "armed", &s->armed);
  balun_group_close(&phy);

  group mac = open_group(top, "mac");
  read_cores(&mac, s, &s->mac);
  balun_group_integer(&mac, "harq_processes", 1, BALUN_MAX_PROCESSES, &s->harq_processes);
  balun_group_integer(&mac, "max_transmissions", 1, 1000, &s->max_transmissions);
  balun_group_close(&mac);

  read_ru(top, file, s);
}

static void read_document(const char *file, balun_scenario *s, balun_error *err) {
  group top = {.object = s->document, .err = err};
  balun_group_text(&top, "name", &s->name);
  balun_group_integer(&top, "cells", 1, BALUN_MAX_CELLS, &s->cells);
  s->cells_per_thread = s->cells;
  balun_group_integer(&top, "cells_per_thread", 1, s->cells, &s->cells_per_thread);
  if (s->cells % s->cells_per_thread || s->cells / s->cells_per_thread > BALUN_MAX_THREADS)
    balun_group_fail(&top, "cells_per_thread", "must divide the cells, among up to %d threads",
                     BALUN_MAX_THREADS);
  balun_group_integer(&top, "antennas", 1, BALUN_NR_MAX_ANTENNAS, &s->antennas);

  balun_scenario_read_cells(&top, s);
  read_timing(&top, &s->time);
  read_fronthaul(&top, file, s);
  read_programs(&top, file, s);
  balun_group_close(&top);
  balun_scenario_find_bounds(&top, s);
}

balun_status balun_scenario_read(const char *path, balun_scenario **out, balun_error *err) {
  balun_scenario *s = *out = malloc(sizeof *s);
  if (!s)
    return balun_cli_no_memory(err);
  *s = (balun_scenario){
      .name = "default",
      .cells = 1,
      .antennas = 4,
      .time = {.slowdown = 1, .slots_per_subframe = 2},
      .vlan = BALUN_NO_VLAN,
      .phy.address = {2, 0, 0, 0, 0, 1},
      .ru.address = {2, 0, 0, 0, 0, 2},
      .iterations = 10,
      .max_dumps = 100,
      .harq_processes = 16,
      .max_transmissions = 4,
      .channel = "AWGN",
      .snr_db = 40,
  };

  BALUN_TRY(balun_cli_read_json(path, BALUN_MOST_SETTINGS_BYTES, 0, &s->document, err));
  balun_error cause = {0};
  read_document(path, s, &cause);
  return cause.status == BALUN_OK
             ? BALUN_OK
             : balun_cli_fail(err, cause.status, "%s: %s", path, cause.message);
}

void balun_scenario_free(balun_scenario *scenario) {
  if (scenario)
    json_decref(scenario->document);
  free(scenario);
}
