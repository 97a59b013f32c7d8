// What front ends keep in the engines' cache.
#include <string.h>

#include "balun/engine.h"
#include "engine/cache.h"

static balun_cache_entry open_entry(const char *key) {
  balun_device *cpu;
  if (balun_device_open("cpu", &cpu, NULL) != BALUN_OK)
    return (balun_cache_entry){.folder = -1};
  return balun_cache_open(cpu, (balun_bytes){key, strlen(key)});
}

void balun_cache_put(const char *key, const void *data, size_t size_bytes) {
  balun_cache_entry entry = open_entry(key);
  balun_cache_write_sealed(&entry, (balun_bytes){data, size_bytes});
  balun_cache_close(&entry);
}

bool balun_cache_get(const char *key, void **out, size_t *size_bytes) {
  balun_blob blob;
  balun_cache_entry entry = open_entry(key);
  bool found = balun_cache_read_sealed(&entry, &blob);
  balun_cache_close(&entry);
  if (found) {
    *out = blob.data;
    *size_bytes = blob.size_bytes;
  }
  return found;
}
