// A libFuzzer target for saved engines (which is also what the cache holds), pipelines, streams,
// and NR receivers and transmitters: any bytes under right checksums load or give a message.
//
// The machine code in such a file is trusted, so it goes to a CPU that neither loads nor runs it.
// Nothing is recompiled either: graph_fuzz.c has the graphs.
#include "balun/nr_slot.h"
#include "balun/pipeline.h"
#include "balun/stream.h"
#include "base/digest.h"
#include "engine/candidate.h"
#include "fuzz.h"
#include "graph/portable/format.h"

enum { WORD = 8, MOST_MEMORY_BYTES = 1 << 22 };

// ---- The device

static balun_status load_nothing(void *device, const balun_source *source, const void *code,
                                 size_t code_bytes, balun_executable *out, balun_error *err) {
  return BALUN_OK;
}

static void unload_nothing(void *device, const balun_executable *executable) {}

static balun_status launch_nothing(void *device, void *queue, const balun_kernel_call *call,
                                   balun_error *err) {
  return BALUN_OK;
}

static balun_status allocate_little(void *device, size_t size_bytes, void **out, balun_error *err) {
  return size_bytes > MOST_MEMORY_BYTES ? balun_no_memory(err)
                                        : balun_cpu_backend.allocate(device, size_bytes, out, err);
}

// The linker sends the library's calls of balun_candidate_build here.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
balun_status __wrap_balun_candidate_build(balun_candidate *candidate, balun_error *err) {
  return balun_fail(err, BALUN_UNAVAILABLE, "there is no compiler");
}

static balun_device *cpu;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  static balun_backend idle;
  idle = balun_cpu_backend;
  idle.load = load_nothing;
  idle.unload = unload_nothing;
  idle.launch = launch_nothing;
  idle.allocate = idle.allocate_host = allocate_little;
  idle.record = NULL;

  setenv("BALUN_CACHE_DIR", "", 1);
  require(balun_device_open("cpu", &cpu, NULL) == BALUN_OK);
  cpu->backend = &idle;
  return 0;
}

// ---- Checksums

static uint64_t word_at(const char *at) {
  uint64_t word;
  memcpy(&word, at, WORD);
  return word;
}

// The digest ends a header, and is of all that follows.
static void seal(char *start, size_t header_bytes, size_t size_bytes) {
  if (size_bytes < header_bytes)
    return;
  balun_digest digest = balun_digest_of(start + header_bytes, size_bytes - header_bytes);
  memcpy(start + header_bytes - sizeof digest, &digest, sizeof digest);
}

// A graph comes after its length.
static void seal_graphs(char *at, char *end) {
  for (; (at = memmem(at, (size_t)(end - at), BALUN_GRAPH_MAGIC, BALUN_GRAPH_MAGIC_BYTES)); at++) {
    uint64_t size_bytes = word_at(at - WORD);
    if (size_bytes >= WORD && size_bytes <= (size_t)(end - at))
      memcpy(at + size_bytes - WORD, &(uint64_t){XXH3_64bits(at, size_bytes - WORD)}, WORD);
  }
}

static void seal_engines(char *at, char *end) {
  for (; (at = memchr(at, '\x89', (size_t)(end - at))); at++) {
    size_t left_bytes = (size_t)(end - at);
    if (left_bytes >= BALUN_IMAGE_HEADER_BYTES && balun_is_saved_engine(at, left_bytes) &&
        word_at(at + 2 * WORD) <= left_bytes)
      seal(at, BALUN_IMAGE_HEADER_BYTES, word_at(at + 2 * WORD));
  }
}

// ---- Loading

static void load_engine(const char *path) {
  balun_error err = {0};
  balun_engine *engine;
  if (!succeeded(balun_engine_load(path, cpu, &engine, &err), &err))
    return;

  bool is_nr = strncmp(balun_engine_describe(engine)->note, "balun.nr", 8) == 0;
  balun_engine_destroy(engine);

  balun_nr_receiver *receiver;
  balun_nr_transmitter *transmitter;
  if (is_nr && succeeded(balun_nr_receiver_load(path, cpu, &receiver, &err), &err))
    balun_nr_receiver_destroy(receiver);
  if (is_nr && succeeded(balun_nr_transmitter_load(path, cpu, &transmitter, &err), &err))
    balun_nr_transmitter_destroy(transmitter);
}

static void load_pipeline(const char *path) {
  balun_error err = {0};
  balun_pipeline *pipeline;
  if (succeeded(balun_pipeline_load(path, cpu, &pipeline, &err), &err))
    balun_pipeline_destroy(pipeline);
}

static void load_stream(const char *path) {
  balun_error err = {0};
  balun_stream *stream;
  if (succeeded(balun_stream_load(path, cpu, &stream, &err), &err))
    balun_stream_destroy(stream);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  if (size_bytes < WORD)
    return 0;
  char *file = memcpy(malloc(size_bytes), data, size_bytes);
  seal_graphs(file + WORD, file + size_bytes);
  seal_engines(file, file + size_bytes);

  if (balun_is_saved_engine(file, size_bytes)) {
    load_engine(as_file(file, size_bytes));
  } else {
    seal(file, 2 * WORD + sizeof(balun_digest), size_bytes);
    (balun_is_saved_stream(file, size_bytes) ? load_stream
                                             : load_pipeline)(as_file(file, size_bytes));
  }
  free(file);
  return 0;
}
