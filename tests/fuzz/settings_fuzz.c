// A libFuzzer target for settings: NR configurations and fronthaul scenarios in JSON, and, for all
// that is no JSON object, targets' names and the records of a translated kernel's printf.
//
// Jansson parses the JSON, and random bytes would seldom get past it. So most changes are made to
// one value of the tree.
#include "fronthaul/scenario.h"
#include "fuzz.h"
#include "kernel/target.h"
#include "nr/nr.h"
#include "ptx_module/module.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size_bytes, size_t most_bytes);

// ---- Changing JSON

static unsigned state;

static int below(size_t end) {
  return (int)((size_t)rand_r(&state) % end);
}

static json_t *any_number(void) {
  static const double edges[] = {-1, 0.5, 1e-300, 1e300, 255, 275, 1007, 65535, 0x1p31, 0x1p63};
  return below(8) ? json_integer(below((size_t)2 << below(9)))
                  : json_real(edges[below(sizeof edges / sizeof *edges)]);
}

static json_t *changed_text(const json_t *value) {
  char text[200];
  size_t length = strnlen(json_string_value(value), sizeof text);
  memcpy(text, json_string_value(value), length);
  json_t *changed = json_stringn(text, LLVMFuzzerMutate((uint8_t *)text, length, sizeof text));
  return changed ? changed : json_null();
}

// Gives a new reference to what is to take the value's place.
static json_t *changed(json_t *value) {
  if (!below(40))
    return below(2) ? json_pack("[O]", value) : below(2) ? json_null() : any_number();
  if (json_is_string(value))
    return changed_text(value);
  if (json_is_boolean(value))
    return json_boolean(json_is_false(value));

  if (json_object_size(value)) {
    void *at = json_object_iter(value);
    for (int skipped = below(json_object_size(value)); skipped > 0; skipped--)
      at = json_object_iter_next(value, at);
    json_object_iter_set_new(value, at, changed(json_object_iter_value(at)));
  } else if (json_array_size(value)) {
    size_t at = (size_t)below(json_array_size(value));
    if (below(4))
      json_array_set_new(value, at, changed(json_array_get(value, at)));
    else if (below(2))
      json_array_append_new(value, json_deep_copy(json_array_get(value, at)));
    else
      json_array_remove(value, at);
  } else {
    return any_number();
  }
  return json_incref(value);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size_bytes, size_t most_bytes, unsigned seed) {
  state = seed;
  json_t *before = below(8) ? json_loadb((const char *)data, size_bytes, 0, NULL) : NULL;
  if (!before)
    return LLVMFuzzerMutate(data, size_bytes, most_bytes);

  json_t *after = changed(before);
  size_bytes = json_dumpb(after, (char *)data, most_bytes, JSON_COMPACT | JSON_ENCODE_ANY);
  json_decref(after);
  json_decref(before);
  return size_bytes < most_bytes ? size_bytes : most_bytes;
}

// ---- Reading

static void read_scenario(const char *path) {
  balun_scenario *scenario;
  balun_error err = {0};
  succeeded(balun_scenario_read(path, &scenario, &err), &err);
  balun_scenario_free(scenario);
}

// What the reader lets through must be a grant.
static void read_configurations(const char *path) {
  balun_cli_nr_slot slot;
  balun_error err = {0};
  bool is_read = succeeded(balun_cli_nr_read_slot(path, &slot, &err), &err);

  for (int i = 0; is_read && i < slot.count; i++) {
    balun_nr_grant grant;
    require(balun_nr_config_check(&slot.configs[i], &grant, NULL) == BALUN_OK);
    require(grant.tb_size > 0 && grant.coded_bits > 0);
    require(grant.prb_start >= 0 && grant.prb_start + grant.n_prb <= grant.grid_n_prb);
  }
  free(slot.configs);
}

static void discard(const char *text, size_t size_bytes, void *user) {}

static void read_words(const char *text, size_t size_bytes) {
  balun_target target;
  char *name = strndup(text, size_bytes);
  balun_target_named(name, &target);
  free(name);

  balun_ptx_format_record(text, size_bytes < 200 ? size_bytes : 200, discard, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  if (!starts_with(data, size_bytes, "{"))
    read_words((const char *)data, size_bytes);
  else if (memmem(data, size_bytes, "\"ues\"", 5))
    read_scenario(as_file(data, size_bytes));
  else
    read_configurations(as_file(data, size_bytes));
  return 0;
}
