// Compiled engines, kept in a folder of the user's between processes.
//
// An entry is an engine's image, named by a hash of all that went into it. Entries appear by
// renaming and are only replaced whole, so processes need no lock. Nothing here fails: whatever
// goes wrong, the engine is simply compiled again.
#ifndef BALUN_ENGINE_CACHE_H
#define BALUN_ENGINE_CACHE_H

#include "engine/image.h"

typedef struct balun_cache_entry {
  int folder; // -1 if there is no cache
  char name[48];
} balun_cache_entry;

balun_cache_entry balun_cache_open(const balun_device *device, balun_bytes graph);
void balun_cache_close(const balun_cache_entry *entry);

bool balun_cache_read(const balun_cache_entry *entry, balun_blob *image);
void balun_cache_write(const balun_cache_entry *entry, balun_blob image);

// The same for data that has no checksum of its own. A digest follows it, which shows any damage.
bool balun_cache_read_sealed(const balun_cache_entry *entry, balun_blob *data);
void balun_cache_write_sealed(const balun_cache_entry *entry, balun_bytes data);

// Removes the entries that were used longest ago, until the rest are within both limits.
void balun_cache_trim(int folder, int64_t most_bytes, int most_entries);

#endif
