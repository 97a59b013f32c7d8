// A libFuzzer target for saved graphs, with the custom ops and tapes in them: any bytes under a
// right checksum give a message, or a graph that can be saved and read again.
#include "fuzz.h"
#include "graph/portable/format.h"
#include "graph/portable/serialize.h"

static void save_and_read(balun_arena *arena, const balun_graph *g) {
  BALUN_CATCH(arena, );
  balun_text bytes = {.arena = arena};
  balun_graph_serialize(g, &bytes);

  balun_graph *again;
  balun_error err;
  if (balun_graph_deserialize(bytes.data, bytes.length, &again, &err) != BALUN_OK) {
    fprintf(stderr, "%s\n", err.message);
    abort();
  }
  balun_graph_destroy(again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size_bytes) {
  uint64_t checksum;
  if (size_bytes < sizeof checksum)
    return 0;

  char *sealed = malloc(size_bytes);
  checksum = XXH3_64bits(data, size_bytes - sizeof checksum);
  memcpy(mempcpy(sealed, data, size_bytes - sizeof checksum), &checksum, sizeof checksum);

  balun_graph *g;
  balun_arena arena = {0};
  balun_error err = {0};
  if (succeeded(balun_graph_deserialize(sealed, size_bytes, &g, &err), &err))
    save_and_read(&arena, g);

  balun_arena_release(&arena);
  balun_graph_destroy(g);
  free(sealed);
  return 0;
}
