// Encoding and decoding engines. A header with a checksum is followed by tagged sections. Within
// them there are two kinds of field: a 64-bit word, and a run of bytes after its length, padded to
// whole words so that code and constants can be used where they lie.
#include "engine/image.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "base/digest.h"
#include "base/numbers.h"
#include "base/saved.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "engine files are little-endian");

enum { WORD_BYTES = 8 };

typedef struct header {
  char magic[BALUN_MAGIC_BYTES];
  uint64_t version, file_bytes;
  balun_digest checksum; // of all that follows
} header;

static_assert(sizeof(header) == BALUN_IMAGE_HEADER_BYTES, "the header has no padding");

// There is always a zero after the bytes, which ends a string.
static size_t padded(size_t size_bytes) {
  return (size_bytes / WORD_BYTES + 1) * WORD_BYTES;
}

bool balun_is_saved_engine(const void *start, size_t size_bytes) {
  return balun_starts_as(BALUN_SAVED_ENGINE, start, size_bytes);
}

// ---- Encoding

// With no data, it only measures.
typedef struct writer {
  char *data;
  size_t length;
} writer;

static void put_at(writer *w, size_t at, const void *data, size_t size_bytes) {
  if (w->data && size_bytes)
    memcpy(w->data + at, data, size_bytes);
}

static void put_word(writer *w, int64_t word) {
  put_at(w, w->length, &word, WORD_BYTES);
  w->length += WORD_BYTES;
}

static void put_double(writer *w, double value) {
  put_at(w, w->length, &value, WORD_BYTES);
  w->length += WORD_BYTES;
}

static void put_bytes(writer *w, const void *data, size_t size_bytes) {
  put_word(w, (int64_t)size_bytes);
  put_at(w, w->length, data, size_bytes);
  w->length += padded(size_bytes);
}

static void put_string(writer *w, const char *text) {
  put_bytes(w, text, text ? strlen(text) : 0);
}

static void put_launch(writer *w, const balun_launch *launch, balun_bytes code) {
  put_string(w, launch->name);
  put_string(w, launch->source);
  put_string(w, launch->explanation);
  put_word(w, launch->groups);
  put_word(w, launch->lanes);
  put_word(w, launch->local_bytes);
  put_word(w, launch->starts_late);
  put_double(w, launch->estimated_us);
  put_double(w, launch->work.bytes);
  put_double(w, launch->work.operations);
  put_string(w, launch->work.places);

  put_word(w, launch->n_arguments);
  for (int i = 0; i < launch->n_arguments; i++) {
    put_word(w, launch->arguments[i].kind);
    put_word(w, launch->arguments[i].at);
  }
  put_bytes(w, code.data, code.size_bytes);
}

static void put_program(writer *w, const balun_image *image) {
  const balun_program *program = &image->program;
  put_word(w, BALUN_KERNEL_ABI);
  put_string(w, image->target);
  put_word(w, program->scratch_bytes);
  put_bytes(w, program->constants, (size_t)program->constant_bytes);
  put_word(w, program->n_launches);
  for (int i = 0; i < program->n_launches; i++)
    put_launch(w, &program->launches[i], image->code[i]);

  put_word(w, program->n_repeats);
  for (int i = 0; i < program->n_repeats; i++) {
    put_word(w, program->repeats[i].first);
    put_word(w, program->repeats[i].end);
    put_word(w, program->repeats[i].steps);
  }
}

static void put_tuning(writer *w, const balun_image *image) {
  const balun_tuning *tuning = &image->tuning;
  put_double(w, tuning->default_us);
  put_double(w, tuning->tuned_us);
  put_string(w, tuning->strategy);
  put_word(w, tuning->n_plans);
  put_word(w, tuning->n_rejected);
  put_double(w, tuning->budget_seconds);
}

// A section of fields is a run of bytes like any other, whose length is known only at its end.
static void put_section(writer *w, const char *tag, const balun_image *image,
                        void (*put_fields)(writer *w, const balun_image *image)) {
  put_string(w, tag);
  size_t length_at = w->length;
  put_word(w, 0);
  put_fields(w, image);

  uint64_t section_bytes = w->length - length_at - WORD_BYTES;
  put_at(w, length_at, &section_bytes, WORD_BYTES);
  put_word(w, 0);
}

static void put_sections(writer *w, const balun_image *image) {
  put_string(w, "note");
  put_string(w, image->note);
  put_string(w, "graph");
  put_bytes(w, image->graph.data, image->graph.size_bytes);
  put_section(w, "program", image, put_program);
  if (image->tuning.tuned)
    put_section(w, "tuning", image, put_tuning);
}

balun_status balun_image_encode(const balun_image *image, balun_blob *out, balun_error *err) {
  writer measure = {.length = sizeof(header)};
  put_sections(&measure, image);

  writer w = {calloc(1, measure.length), sizeof(header)};
  if (!w.data)
    return balun_fail(err, BALUN_NO_MEMORY, "out of memory: the engine has %zu bytes",
                      measure.length);
  put_sections(&w, image);

  header head = {
      .version = BALUN_IMAGE_VERSION,
      .file_bytes = w.length,
      .checksum = balun_digest_of(w.data + sizeof head, w.length - sizeof head),
  };
  memcpy(head.magic, balun_saved_magic(BALUN_SAVED_ENGINE), sizeof head.magic);
  put_at(&w, 0, &head, sizeof head);

  *out = (balun_blob){w.data, w.length};
  return BALUN_OK;
}

// ---- Decoding

typedef struct reader {
  balun_arena *arena;
  const char *name;
  const char *next;
  size_t left_bytes;
} reader;

static void require(const reader *r, bool condition, const char *otherwise) {
  if (!condition)
    balun_throw(r->arena, BALUN_INVALID, "%s is damaged: %s", r->name, otherwise);
}

static const char *take(reader *r, size_t size_bytes) {
  require(r, size_bytes <= r->left_bytes, "it ends too soon");
  const char *start = r->next;
  r->next += size_bytes;
  r->left_bytes -= size_bytes;
  return start;
}

static int64_t get_word(reader *r, uint64_t most) {
  uint64_t word;
  memcpy(&word, take(r, WORD_BYTES), WORD_BYTES);
  require(r, word <= most, "a number is out of range");
  return (int64_t)word;
}

static double get_double(reader *r) {
  double value;
  memcpy(&value, take(r, WORD_BYTES), WORD_BYTES);
  return value;
}

// Of items that take at least a word each.
static int get_count(reader *r) {
  return (int)get_word(r, (uint64_t)balun_min((int64_t)(r->left_bytes / WORD_BYTES), INT32_MAX));
}

static balun_bytes get_bytes(reader *r) {
  size_t size_bytes = (size_t)get_word(r, r->left_bytes);
  const char *data = take(r, padded(size_bytes));
  require(r, data[size_bytes] == '\0', "a field has no end");
  return (balun_bytes){data, size_bytes};
}

static const char *get_string(reader *r) {
  return get_bytes(r).data;
}

static balun_launch get_launch(reader *r, balun_bytes *code) {
  balun_launch launch = {0};
  launch.name = get_string(r);
  launch.source = get_string(r);
  launch.explanation = get_string(r);
  launch.groups = get_word(r, INT32_MAX);
  launch.lanes = (int)get_word(r, INT32_MAX);
  launch.local_bytes = get_word(r, INT32_MAX);
  launch.starts_late = get_word(r, 1);
  launch.estimated_us = get_double(r);
  launch.work.bytes = get_double(r);
  launch.work.operations = get_double(r);
  launch.work.places = get_string(r);

  launch.n_arguments = get_count(r);
  balun_argument *arguments = BALUN_NEW(r->arena, balun_argument, launch.n_arguments);
  for (int i = 0; i < launch.n_arguments; i++) {
    arguments[i].kind = (balun_memory_kind)get_word(r, BALUN_MEMORY_SCRATCH);
    arguments[i].at = get_word(r, INT64_MAX);
  }
  launch.arguments = arguments;

  *code = get_bytes(r);
  return launch;
}

static void get_repeats(reader *r, balun_program *program) {
  program->n_repeats = get_count(r);
  balun_repeat *repeats = BALUN_NEW(r->arena, balun_repeat, program->n_repeats);
  for (int i = 0; i < program->n_repeats; i++) {
    repeats[i].first = (int)get_word(r, INT32_MAX);
    repeats[i].end = (int)get_word(r, INT32_MAX);
    repeats[i].steps = (int)get_word(r, INT32_MAX);
  }
  program->repeats = repeats;
}

static void get_program_if_suited(reader *r, const char *target, balun_image *image) {
  if (get_word(r, INT64_MAX) != BALUN_KERNEL_ABI || strcmp(get_string(r), target) != 0)
    return;

  balun_program *program = &image->program;
  program->scratch_bytes = get_word(r, INT64_MAX / 2);
  balun_bytes constants = get_bytes(r);
  program->constants = constants.data;
  program->constant_bytes = (int64_t)constants.size_bytes;

  program->n_launches = get_count(r);
  balun_launch *launches = BALUN_NEW(r->arena, balun_launch, program->n_launches);
  balun_bytes *code = BALUN_NEW(r->arena, balun_bytes, program->n_launches);
  for (int i = 0; i < program->n_launches; i++)
    launches[i] = get_launch(r, &code[i]);
  get_repeats(r, program);

  program->launches = launches;
  image->code = code;
  image->target = target;
}

static balun_tuning get_tuning(reader *r) {
  balun_tuning tuning = {.tuned = true};
  tuning.default_us = get_double(r);
  tuning.tuned_us = get_double(r);
  tuning.strategy = get_string(r);
  tuning.n_plans = (int)get_word(r, INT32_MAX);
  tuning.n_rejected = (int)get_word(r, INT32_MAX);
  tuning.budget_seconds = get_double(r);
  return tuning;
}

static void check_header(reader *r) {
  size_t file_bytes = r->left_bytes;
  balun_error fault;
  if (balun_saved_check(BALUN_SAVED_ENGINE, r->name, r->next, file_bytes, &fault) != BALUN_OK)
    balun_throw(r->arena, fault.status, "%s", fault.message);

  header head;
  memcpy(&head, take(r, sizeof head), sizeof head);
  if (head.version > BALUN_IMAGE_VERSION)
    balun_throw(r->arena, BALUN_UNSUPPORTED,
                "%s has format version %llu, and Balun %s reads version %d: it comes from a newer "
                "release, or is damaged",
                r->name, (unsigned long long)head.version, BALUN_VERSION, BALUN_IMAGE_VERSION);
  require(r, head.version == BALUN_IMAGE_VERSION, "it has no format version");

  if (head.file_bytes != file_bytes)
    balun_throw(r->arena, BALUN_INVALID, "%s is damaged: it has %zu bytes, and should have %llu",
                r->name, file_bytes, (unsigned long long)head.file_bytes);

  balun_digest checksum = balun_digest_of(r->next, r->left_bytes);
  require(r, memcmp(&checksum, &head.checksum, sizeof checksum) == 0, "its checksum is wrong");
}

balun_image balun_image_decode(balun_arena *arena, balun_bytes bytes, const char *target,
                               const char *name) {
  reader r = {arena, name, bytes.data, bytes.size_bytes};
  check_header(&r);

  // Unknown sections are skipped, so that a later release can add some within this version.
  balun_image image = {.note = ""};
  while (r.left_bytes) {
    const char *tag = get_string(&r);
    balun_bytes section = get_bytes(&r);
    reader fields = {arena, name, section.data, section.size_bytes};

    if (strcmp(tag, "note") == 0)
      image.note = section.data;
    else if (strcmp(tag, "graph") == 0)
      image.graph = section;
    else if (strcmp(tag, "program") == 0)
      get_program_if_suited(&fields, target, &image);
    else if (strcmp(tag, "tuning") == 0)
      image.tuning = get_tuning(&fields);
  }

  require(&r, image.graph.data, "it has no graph");
  return image;
}
