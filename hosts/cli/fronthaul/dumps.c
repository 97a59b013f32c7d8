// A few boxes that stations fill and the main thread empties. Each becomes a .npy file of the
// cell's grid and a .json file of its grants, which `balun nr receive` takes as they are.
#include "fronthaul/dumps.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "files/files.h"

enum { BOXES = 8 };
enum { EMPTY, FILLING, FULL };

typedef struct box {
  atomic_int state;
  int64_t slot;
  int cell, count;
  balun_nr_config configs[BALUN_MAX_UES];
  balun_host_array grid;
} box;

struct balun_dumps {
  const char *folder;
  atomic_int n_left;
  box boxes[BOXES];
};

balun_status balun_dumps_create(const balun_scenario *scenario, const char *folder,
                                balun_dumps **out, balun_error *err) {
  struct stat found;
  if (mkdir(folder, 0777) != 0 &&
      (errno != EEXIST || stat(folder, &found) != 0 || !S_ISDIR(found.st_mode)))
    return balun_cli_fail(err, BALUN_IO, "--dump %s: %s", folder, strerror(errno));

  balun_dumps *dumps = *out = balun_station_allocate(1, sizeof *dumps, err);
  if (!dumps)
    return err->status;
  dumps->folder = folder;
  dumps->n_left = scenario->max_dumps;

  for (box *b = dumps->boxes; b < dumps->boxes + BOXES; b++) {
    b->grid = (balun_host_array){
        .dtype = BALUN_C64,
        {3, {scenario->antennas, BALUN_NR_SYMBOLS, 12 * scenario->setup.n_prb, 2}}};
    BALUN_TRY(balun_host_array_allocate(&b->grid, err));
  }
  return BALUN_OK;
}

void balun_dumps_free(balun_dumps *dumps) {
  for (int i = 0; dumps && i < BOXES; i++)
    free(dumps->boxes[i].grid.data);
  free(dumps);
}

static box *claim(balun_dumps *dumps) {
  for (box *b = dumps->boxes; dumps->n_left > 0 && b < dumps->boxes + BOXES; b++) {
    if (!atomic_compare_exchange_strong(&b->state, &(int){EMPTY}, FILLING))
      continue;
    if (atomic_fetch_sub(&dumps->n_left, 1) > 0)
      return b;
    b->state = EMPTY;
  }
  return NULL;
}

void balun_dumps_offer(balun_station *station, const balun_heard_slot *slot, int first) {
  box *b = claim(station->dumps);
  if (!b)
    return;

  const balun_grant_list *list = &slot->list;
  int cell = list->configs[first].cell;
  b->slot = slot->number;
  b->cell = station->first_cell + cell;
  b->count = balun_grant_list_cell_end(list, first) - first;
  memcpy(b->configs, list->configs + first, (size_t)b->count * sizeof *b->configs);
  b->grid.dtype = list->bounds->float16 ? BALUN_F16 : BALUN_C64;
  b->grid.shape.rank = list->bounds->float16 ? 4 : 3;

  balun_nr_buffers buffers = balun_nr_reception_buffers(slot->reception);
  size_t size_bytes = balun_host_array_bytes(&b->grid);
  const char *grid = (const char *)buffers.device_grid + (size_t)cell * size_bytes;
  bool is_copied =
      balun_context_read(buffers.context, grid, b->grid.data, size_bytes, NULL) == BALUN_OK &&
      balun_context_wait(buffers.context, NULL) == BALUN_OK;

  balun_count(&station->counts[BALUN_OVERALL].dumps, is_copied);
  b->state = is_copied ? FULL : EMPTY;
}

static balun_status write_json(FILE *stream, void *value, balun_error *err) {
  return json_dumpf(value, stream, JSON_INDENT(2)) == 0 ? BALUN_OK : balun_cli_no_memory(err);
}

// The grid gets its name last, so every grid that is there has its whole configuration.
static balun_status write_box(const balun_dumps *dumps, const box *b, balun_error *err) {
  char path[PATH_MAX + 64];
  int length = snprintf(path, sizeof path, "%.*s/slot%" PRId64 "-cell%d", PATH_MAX, dumps->folder,
                        b->slot, b->cell);

  snprintf(path + length, sizeof path - (size_t)length, ".json");
  json_t *configs = balun_configs_to_json(b->count, b->configs);
  balun_status status = balun_cli_replace_file(path, write_json, configs, err);
  json_decref(configs);
  BALUN_TRY(status);

  snprintf(path + length, sizeof path - (size_t)length, ".npy");
  return balun_cli_write_array(path, &b->grid, err);
}

balun_status balun_dumps_write(balun_dumps *dumps, balun_error *err) {
  for (box *b = dumps->boxes; b < dumps->boxes + BOXES; b++) {
    if (b->state == FULL) {
      BALUN_TRY(write_box(dumps, b, err));
      b->state = EMPTY;
    }
  }
  return BALUN_OK;
}
