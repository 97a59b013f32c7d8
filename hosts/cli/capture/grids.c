// A surveyed capture goes in, and a .npy file of its slots comes out, in constant memory.
//
// A few slots are open at a time, each in an unpacker, which allows for packets out of order and
// for the downlink being sent ahead of the uplink. When another one starts, the earliest is
// written.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "balun/fronthaul.h"
#include "capture/capture.h"
#include "capture/pcap_file.h"
#include "common/interrupt.h"
#include "files/files.h"

// Slots are placed as if each subframe had all that a header can number, so no spacing is needed.
enum {
  OPEN_SLOTS = 16,
  SUBFRAME = 64,
  CYCLE = 256 * 10 * SUBFRAME,
  FURTHEST_BACK = 4 * SUBFRAME,
};

typedef struct open_slot {
  balun_unpacker *unpacker;
  bool is_open;
  int64_t place; // it does not wrap
  balun_oran_header header;
} open_slot;

typedef struct job {
  const balun_capture *capture;
  balun_fronthaul_grid shape;
  balun_device *device;
  const char *path;
  FILE *file;
  json_t *slots;
  balun_host_array grid;
  balun_queue *queue;
  void *device_grid, *device_erased;
  int64_t latest;
  open_slot open[OPEN_SLOTS];
} job;

// ---- Slots

static open_slot *earliest(job *j) {
  open_slot *found = NULL;
  for (open_slot *s = j->open; s < j->open + OPEN_SLOTS; s++)
    if (s->is_open && (!found || s->place < found->place))
      found = s;
  return found;
}

static balun_status write_slot(job *j, open_slot *s, balun_error *err) {
  size_t size_bytes = balun_host_array_bytes(&j->grid);
  BALUN_TRY(balun_unpacker_run(s->unpacker, j->device_grid, j->device_erased, err));
  BALUN_TRY(balun_queue_copy(j->queue, j->grid.data, j->device_grid, size_bytes, err));
  BALUN_TRY(balun_queue_wait(j->queue, err));

  s->is_open = false;
  json_array_append_new(j->slots, json_pack("{sisisi}", "frame", s->header.frame, "subframe",
                                            s->header.subframe, "slot", s->header.slot));
  return fwrite(j->grid.data, size_bytes, 1, j->file) ? BALUN_OK : balun_cli_fail_on(j->path, err);
}

static balun_status write_all_slots(job *j, balun_error *err) {
  for (open_slot *s; (s = earliest(j));)
    BALUN_TRY(write_slot(j, s, err));
  return BALUN_OK;
}

// The one nearest to the latest that has the header's numbers.
static int64_t place_of(const job *j, const balun_oran_header *header) {
  int64_t number = (header->frame * 10 + header->subframe) * SUBFRAME + header->slot;
  int64_t step = ((number - j->latest) % CYCLE + CYCLE) % CYCLE;
  return j->latest + (step < CYCLE / 2 ? step : step - CYCLE);
}

static open_slot *find_slot(job *j, int64_t place) {
  for (open_slot *s = j->open; s < j->open + OPEN_SLOTS; s++)
    if (s->is_open && s->place == place)
      return s;
  return NULL;
}

static balun_status open_slot_at(job *j, int64_t place, const balun_oran_header *header,
                                 open_slot **out, balun_error *err) {
  open_slot *s = j->open;
  while (s < j->open + OPEN_SLOTS && s->is_open)
    s++;
  if (s == j->open + OPEN_SLOTS)
    BALUN_TRY(write_slot(j, s = earliest(j), err));
  if (!s->unpacker)
    BALUN_TRY(balun_unpacker_create(&j->shape, j->queue, false, &s->unpacker, err));

  if (place > j->latest || !earliest(j))
    j->latest = place;
  balun_unpacker_begin(s->unpacker);
  *s = (open_slot){s->unpacker, true, place, *header};
  *out = s;
  return BALUN_OK;
}

// ---- Messages

static balun_status take_section(job *j, balun_capture_stream *stream,
                                 const balun_oran_header *header, const balun_oran_section *section,
                                 bool *is_new, balun_error *err) {
  int64_t place = place_of(j, header);
  open_slot *s = find_slot(j, place);

  // Test equipment plays a few frames over and over, with the same numbers.
  if (place < j->latest - FURTHEST_BACK &&
      (!s || balun_unpacker_count(s->unpacker, stream->grid_index, 0, section))) {
    BALUN_TRY(write_all_slots(j, err));
    s = NULL;
  }

  if (!s)
    BALUN_TRY(open_slot_at(j, place, header, &s, err));
  *is_new |= balun_unpacker_add(s->unpacker, stream->grid_index, 0, section);
  return BALUN_OK;
}

static balun_status take_message(job *j, balun_oran_message *message, balun_error *err) {
  balun_capture_stream *stream = balun_capture_find(j->capture, &message->header);
  if (!stream || stream->grid_index < 0 || message->header.plane != BALUN_ORAN_USER ||
      balun_oran_check(message, &stream->chosen.setup, NULL) != BALUN_ORAN_GOOD)
    return BALUN_OK;

  bool is_new = false;
  for (balun_oran_section section; balun_oran_next_section(message, &section);)
    BALUN_TRY(take_section(j, stream, &message->header, &section, &is_new, err));
  stream->n_duplicates += !is_new;
  return BALUN_OK;
}

static balun_status take_frames(job *j, balun_pcap_reader *reader, balun_error *err) {
  for (balun_frame frame; balun_pcap_read(reader, &frame);) {
    if (balun_cli_interrupted())
      return balun_cli_fail(err, BALUN_CANCELLED, "%s was not written", j->path);

    balun_oran_message message;
    balun_oran_verdict verdict = balun_oran_read(frame.data, frame.size_bytes, &message);
    do
      BALUN_TRY(verdict == BALUN_ORAN_GOOD ? take_message(j, &message, err) : BALUN_OK);
    while (balun_oran_read_next(frame.data, frame.size_bytes, &message, &verdict));
  }
  return write_all_slots(j, err);
}

// ---- The file

static void write_header(const job *j) {
  balun_shape shape = j->grid.shape;
  shape.dims[0] = (int64_t)json_array_size(j->slots);
  balun_npy_encode_header(BALUN_C64, &shape, true, j->file);
}

static balun_status make_room(job *j, balun_error *err) {
  size_t erased_bytes = (size_t)j->shape.cells * BALUN_ORAN_SYMBOLS * (size_t)j->shape.n_prb;
  BALUN_TRY(balun_host_array_allocate(&j->grid, err));
  BALUN_TRY(
      balun_memory_allocate(j->device, balun_host_array_bytes(&j->grid), &j->device_grid, err));
  BALUN_TRY(balun_memory_allocate(j->device, erased_bytes, &j->device_erased, err));
  return balun_queue_create(j->device, &j->queue, err);
}

static balun_status fill_file(FILE *file, void *user, balun_error *err) {
  job *j = user;
  j->file = file;
  balun_pcap_reader *reader;
  BALUN_TRY(make_room(j, err));
  BALUN_TRY(balun_pcap_open(j->capture->path, &reader, err));

  write_header(j);
  balun_status status = take_frames(j, reader, err);
  balun_pcap_close(reader);
  BALUN_TRY(status);

  if (fseek(j->file, 0, SEEK_SET) != 0)
    return balun_cli_fail_on(j->path, err);
  write_header(j);
  return BALUN_OK;
}

balun_status balun_capture_write_grids(const balun_capture *capture, int n_grids, int n_prb,
                                       balun_device *device, const char *path, json_t *slots,
                                       balun_error *err) {
  struct stat existing;
  if (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode))
    return balun_cli_fail(err, BALUN_INVALID, "-o %s: expected an ordinary file", path);

  job j = {capture,
           {n_grids, 1, n_prb, BALUN_C64, 1},
           device,
           path,
           .slots = slots,
           .grid = {BALUN_C64, .shape = {4, {1, n_grids, BALUN_ORAN_SYMBOLS, 12 * n_prb}}}};
  balun_cli_catch_interrupts();
  balun_status status = balun_cli_replace_file(path, fill_file, &j, err);

  for (int i = 0; i < OPEN_SLOTS; i++)
    balun_unpacker_destroy(j.open[i].unpacker);
  balun_queue_destroy(j.queue);
  balun_memory_free(device, j.device_grid);
  balun_memory_free(device, j.device_erased);
  free(j.grid.data);
  return status;
}
