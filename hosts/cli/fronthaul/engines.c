// Loads or traces a station's engines, and checks that a saved one suits the scenario.
#include "fronthaul/engines.h"

#include "nr/nr.h"

static balun_status check_saved(const char *path, const balun_nr_bounds *saved,
                                const balun_nr_bounds *needed, balun_error *err) {
#define BOUND(name, is_exact) \
  { #name, saved->name, needed->name, is_exact }
  const struct {
    const char *name;
    int has, needs;
    bool is_exact;
  } bounds[] = {
      BOUND(cells, false),        BOUND(antennas, true),         BOUND(n_prb, true),
      BOUND(ues, false),          BOUND(layers, false),          BOUND(streams, false),
      BOUND(dmrs_symbols, false), BOUND(bits_per_symbol, false), BOUND(transform_precoding, false),
  };
#undef BOUND

  for (size_t i = 0; i < sizeof bounds / sizeof *bounds; i++)
    if (bounds[i].is_exact ? bounds[i].has != bounds[i].needs : bounds[i].has < bounds[i].needs)
      return balun_cli_fail(err, BALUN_INVALID, "%s has %s of %d, but the scenario needs %s%d",
                            path, bounds[i].name, bounds[i].has,
                            bounds[i].is_exact ? "" : "at least ", bounds[i].needs);
  return BALUN_OK;
}

static balun_status open_device(const balun_station *station, balun_device **out,
                                balun_error *err) {
  return balun_device_open(station->device ? station->device : station->settings->device, out, err);
}

balun_status balun_station_receiver(const balun_station *station, balun_direction direction,
                                    balun_nr_receiver **out, balun_error *err) {
  const balun_nr_bounds *needed = &station->scenario->bounds[direction];
  const char *path = station->settings->receiver.text;
  balun_device *device;
  BALUN_TRY(open_device(station, &device, err));
  if (!*path)
    return balun_cli_nr_receiver(needed, device, out, err);

  BALUN_TRY(balun_nr_receiver_load(path, device, out, err));
  const balun_nr_bounds *saved = balun_nr_receiver_bounds(*out);
  if (needed->harq_processes && !saved->harq_processes && station->number == 0)
    fprintf(stderr, "%s: %s has no harq_processes, so retransmissions are decoded alone\n",
            station->role->name, path);
  return check_saved(path, saved, needed, err);
}

balun_status balun_station_transmitter(const balun_station *station, balun_direction direction,
                                       balun_nr_transmitter **out, balun_error *err) {
  balun_nr_bounds needed = station->scenario->bounds[direction];
  const char *path = station->settings->transmitter.text;
  balun_device *device;
  BALUN_TRY(open_device(station, &device, err));

  needed.harq_processes = 0;
  if (!*path)
    return balun_cli_nr_transmitter(&needed, device, out, err);
  BALUN_TRY(balun_nr_transmitter_load(path, device, out, err));
  return check_saved(path, balun_nr_transmitter_bounds(*out), &needed, err);
}

balun_status balun_station_channel(const balun_station *station, const balun_nr_bounds *bounds,
                                   balun_engine **out, balun_error *err) {
  balun_device *device;
  BALUN_TRY(open_device(station, &device, err));

  const double values[] = {bounds->cells, bounds->antennas, bounds->n_prb, bounds->float16,
                           station->scenario->carrier.subcarrier_spacing};
  balun_cli_built_in program = {"channel", station->scenario->channel,
                                sizeof values / sizeof *values, values};

  balun_graph *graph;
  BALUN_TRY(balun_cli_trace_graph(&program, "the channel", &graph, err));
  balun_status status = balun_compile(graph, device, out, err);
  balun_graph_destroy(graph);
  return status;
}
