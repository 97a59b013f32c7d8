// Saved streams: a header, and for each stage a record, its first state and its engine's image.
// Numbers are in the machine's byte order, as an engine's are.
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/saved.h"
#include "stream/stream.h"

enum { VERSION = 1 };

typedef struct header {
  char magic[BALUN_MAGIC_BYTES];
  uint64_t version;
  balun_digest digest; // of all that follows
} header;

typedef struct record {
  int64_t history, step;
  uint32_t clocked, flat_output;
  uint64_t state_bytes, engine_bytes;
} record;

bool balun_is_saved_stream(const void *start, size_t size_bytes) {
  return balun_starts_as(BALUN_SAVED_STREAM, start, size_bytes);
}

balun_status balun_stream_save(const balun_stream *stream, const char *path, balun_error *err) {
  size_t size_bytes = sizeof(header);
  for (int i = 0; i < stream->n_stages; i++) {
    const balun_machine *m = stream->stages[i].machine;
    size_bytes += sizeof(record) + m->values_bytes + m->engine->bytes.size_bytes;
  }
  char *data = malloc(size_bytes);
  if (!data)
    return balun_no_memory(err);

  char *at = data + sizeof(header);
  for (int i = 0; i < stream->n_stages; i++) {
    const balun_stream_config *config = &stream->stages[i].config;
    balun_blob image = stream->stages[i].machine->engine->bytes;
    record r = {config->history,     config->step,        config->clocked,
                config->flat_output, config->state_bytes, image.size_bytes};
    at = mempcpy(at, &r, sizeof r);
    at = mempcpy(at, config->state, config->state_bytes);
    at = mempcpy(at, image.data, image.size_bytes);
  }

  header head = {.version = VERSION,
                 .digest = balun_digest_of(data + sizeof head, size_bytes - sizeof head)};
  memcpy(head.magic, balun_saved_magic(BALUN_SAVED_STREAM), sizeof head.magic);
  memcpy(data, &head, sizeof head);

  balun_status status = balun_file_write(AT_FDCWD, path, data, size_bytes, BALUN_FILE_KEPT, err);
  free(data);
  return status;
}

typedef struct reader {
  const char *path;
  balun_device *device;
  const char *at;
  size_t left_bytes;
  int n_recipes;
  balun_stage_recipe recipes[BALUN_MAX_STAGES];
} reader;

// NULL if the file ends first.
static const char *take(reader *r, size_t size_bytes) {
  if (size_bytes > r->left_bytes)
    return NULL;
  r->left_bytes -= size_bytes;
  r->at += size_bytes;
  return r->at - size_bytes;
}

static balun_status damaged(const reader *r, balun_error *err) {
  return balun_fail(err, BALUN_INVALID, "%s is damaged or cut short", r->path);
}

static balun_status read_stage(reader *r, balun_error *err) {
  record fields;
  const char *start = take(r, sizeof fields);
  if (!start || r->n_recipes == BALUN_MAX_STAGES)
    return damaged(r, err);
  memcpy(&fields, start, sizeof fields);

  const char *state = take(r, fields.state_bytes);
  const char *image = take(r, fields.engine_bytes);
  if (!state || !image)
    return damaged(r, err);

  balun_stage_recipe *recipe = &r->recipes[r->n_recipes++];
  BALUN_TRY(balun_engine_from_bytes(image, fields.engine_bytes, r->device, &recipe->engine, err));
  const balun_engine_info *info = &recipe->engine->info;
  recipe->config = (balun_stream_config){
      .history = fields.history,
      .step = fields.step,
      .clocked = fields.clocked,
      .flat_output = fields.flat_output,
      .state = state,
      .state_bytes = fields.state_bytes,
      .n_parameters = info->n_inputs - info->n_outputs - (fields.clocked != 0),
  };
  return BALUN_OK;
}

static balun_status read_stream(reader *r, balun_stream **out, balun_error *err) {
  header head;
  const char *start = take(r, sizeof head);
  if (!start)
    return damaged(r, err);
  memcpy(&head, start, sizeof head);
  if (head.version != VERSION)
    return balun_fail(err, BALUN_UNSUPPORTED, "%s was saved by another release of Balun", r->path);

  balun_digest digest = balun_digest_of(r->at, r->left_bytes);
  if (memcmp(&digest, &head.digest, sizeof digest) != 0)
    return damaged(r, err);

  while (r->left_bytes)
    BALUN_TRY(read_stage(r, err));
  return balun_stream_assemble(r->device, r->n_recipes, r->recipes, out, err);
}

balun_status balun_stream_load(const char *path, balun_device *device, balun_stream **out,
                               balun_error *err) {
  if (!device)
    BALUN_TRY(balun_device_open(NULL, &device, err));

  balun_blob file;
  BALUN_TRY(balun_saved_read(BALUN_SAVED_STREAM, path, &file, err));
  reader r = {.path = path, .device = device, .at = file.data, .left_bytes = file.size_bytes};
  balun_status status = read_stream(&r, out, err);
  for (int i = 0; i < r.n_recipes; i++)
    balun_engine_destroy(r.recipes[i].engine);
  free(file.data);
  return status;
}
