// Rules for the ops that join processes, where there is only one: it is replica 0 of partition 0,
// and it sends to no one but itself.
#include "stablehlo/lower.h"

static void require_one_process(const balun_site *s) {
  if (s->reader->has_peers)
    balun_site_refuse(s, "running on more than one device");
}

// Returns whether the attribute names the process at all.
static bool read_members(const balun_site *s, const char *name) {
  require_one_process(s);
  const balun_mlir_attribute *members = balun_site_attribute(s, name);
  int64_t count = members->type ? balun_shape_elements(&members->type->shape) : 0, ids[2] = {0};
  if (members->type && count <= 2)
    balun_integers_of(s, members, 2, ids);
  if (!members->type || count > 2 || ids[0] || ids[1])
    balun_site_refuse(s, "running on more than one device");
  return count > 0;
}

static void pass_on(balun_site *s, bool receives) {
  if (s->n_in != s->n_out)
    balun_site_invalid(s, "it has %d operands but %d results", s->n_in, s->n_out);
  for (int i = 0; i < s->n_out; i++) {
    balun_tensor *x = receives ? s->in[i] : balun_scalar(s->g, BALUN_BOOL, 0);
    x = balun_convert(s->g, x, balun_site_dtype(s, i));
    s->out[i] = balun_filled(s->g, x, balun_tensor_shape(s->in[i]));
  }
}

// No groups stand for one group of all.
static void lower_within_group(balun_site *s) {
  read_members(s, "replica_groups");
  pass_on(s, true);
}

static void lower_broadcast(balun_site *s) {
  pass_on(s, read_members(s, "replica_groups"));
}

static void lower_permute(balun_site *s) {
  pass_on(s, read_members(s, "source_target_pairs"));
}

static void lower_id(balun_site *s) {
  require_one_process(s);
  s->out[0] = balun_scalar(s->g, BALUN_U32, 0);
}

static void lower_token(balun_site *s) {
  s->out[0] = balun_filled(s->g, balun_scalar(s->g, BALUN_BOOL, 0), &(balun_shape){1, {0}});
}

#define COLLECTIVE(name, lower) \
  { name, BALUN_VARIADIC, BALUN_VARIADIC, lower, 0, false }

const balun_rule balun_collective_rules[] = {
    COLLECTIVE("stablehlo.all_gather", lower_within_group),
    COLLECTIVE("stablehlo.all_reduce", lower_within_group),
    COLLECTIVE("stablehlo.all_to_all", lower_within_group),
    COLLECTIVE("stablehlo.reduce_scatter", lower_within_group),
    COLLECTIVE("stablehlo.collective_reduce", lower_within_group),
    COLLECTIVE("stablehlo.collective_broadcast", lower_broadcast),
    COLLECTIVE("stablehlo.collective_permute", lower_permute),
    {"stablehlo.replica_id", 0, 1, lower_id, 0, false},
    {"stablehlo.partition_id", 0, 1, lower_id, 0, false},
    {"stablehlo.after_all", BALUN_VARIADIC, 1, lower_token, 0, false},
    {"stablehlo.create_token", 0, 1, lower_token, 0, false},
    {0},
};
