#include "engine/cache.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/numbers.h"
#include "base/settings.h"
#include "source_digest.h"

enum { MOST_BYTES = 1 << 30, MOST_ENTRIES = 4096, KEY_DIGITS = 2 * sizeof(balun_digest) };

static const char extension[] = ".cached";

// ---- Finding an entry

static bool name_entry(balun_arena *arena, const balun_device *device, balun_bytes graph,
                       char *name) {
  BALUN_CATCH(arena, false);
  balun_digest graph_digest = balun_digest_of(graph.data, graph.size_bytes);
  balun_text inputs = {.arena = arena};
  balun_append(&inputs, &graph_digest, sizeof graph_digest);
  balun_append(&inputs, &device->target, sizeof device->target);

  char compiler[PATH_MAX] = "";
  device->backend->name_compiler(device->handle, compiler, sizeof compiler);
  balun_print(&inputs, "%s %s %s", BALUN_SOURCE_DIGEST, device->backend->name, compiler);

  balun_digest key = balun_digest_of(inputs.data, inputs.length);
  for (size_t i = 0; i < sizeof key.bytes; i++)
    snprintf(name + 2 * i, 3, "%02x", key.bytes[i]);
  memcpy(name + KEY_DIGITS, extension, sizeof extension);
  return true;
}

static bool choose_folder(char path[PATH_MAX]) {
  balun_settings settings = balun_read_settings();
  int length = 0;

  if (settings.kernel_dir) // every kernel is to be written there, and may have been edited
    return false;
  if (settings.cache_dir)
    length = snprintf(path, PATH_MAX, "%s", settings.cache_dir);
  else if (settings.cache_home && settings.cache_home[0] == '/')
    length = snprintf(path, PATH_MAX, "%s/balun", settings.cache_home);
  else if (settings.home)
    length = snprintf(path, PATH_MAX, "%s/.cache/balun", settings.home);
  return length > 0 && length < PATH_MAX;
}

// Entries are code that we run, so nobody else may be able to put one there.
static int open_trusted_folder(void) {
  char path[PATH_MAX];
  int folder;
  if (!choose_folder(path) || balun_folder_open(path, &folder, NULL) != BALUN_OK)
    return -1;

  struct stat status;
  if (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
      !(status.st_mode & (S_IWGRP | S_IWOTH)))
    return folder;
  close(folder);
  return -1;
}

balun_cache_entry balun_cache_open(const balun_device *device, balun_bytes graph) {
  balun_cache_entry entry = {.folder = -1};
  balun_arena arena = {0};
  if (name_entry(&arena, device, graph, entry.name))
    entry.folder = open_trusted_folder();
  balun_arena_release(&arena);
  return entry;
}

void balun_cache_close(const balun_cache_entry *entry) {
  if (entry->folder >= 0)
    close(entry->folder);
}

bool balun_cache_read(const balun_cache_entry *entry, balun_blob *image) {
  if (entry->folder < 0 ||
      balun_file_read(entry->folder, entry->name, SIZE_MAX, image, NULL) != BALUN_OK)
    return false;
  utimensat(entry->folder, entry->name, NULL, 0); // marks it as used
  return true;
}

void balun_cache_write(const balun_cache_entry *entry, balun_blob image) {
  if (entry->folder < 0 || image.size_bytes > MOST_BYTES / 2)
    return;
  balun_file_write(entry->folder, entry->name, image.data, image.size_bytes, BALUN_FILE_DISPOSABLE,
                   NULL);
  balun_cache_trim(entry->folder, MOST_BYTES, MOST_ENTRIES);
}

bool balun_cache_read_sealed(const balun_cache_entry *entry, balun_blob *data) {
  if (!balun_cache_read(entry, data))
    return false;

  if (data->size_bytes >= sizeof(balun_digest)) {
    data->size_bytes -= sizeof(balun_digest);
    balun_digest digest = balun_digest_of(data->data, data->size_bytes);
    if (memcmp(&digest, data->data + data->size_bytes, sizeof digest) == 0)
      return true;
  }
  free(data->data);
  return false;
}

void balun_cache_write_sealed(const balun_cache_entry *entry, balun_bytes data) {
  balun_digest digest = balun_digest_of(data.data, data.size_bytes);
  balun_blob sealed = {malloc(data.size_bytes + sizeof digest), data.size_bytes + sizeof digest};
  if (!sealed.data)
    return;

  memcpy(mempcpy(sealed.data, data.data, data.size_bytes), &digest, sizeof digest);
  balun_cache_write(entry, sealed);
  free(sealed.data);
}

// ---- Keeping it small

typedef struct stored_file {
  const char *name;
  int64_t size_bytes, used_ns;
} stored_file;

// Entries, and the drafts of writers that were killed. The folder may hold other files too.
static bool is_ours(const char *name) {
  return strspn(name, "0123456789abcdef") == KEY_DIGITS &&
         strncmp(name + KEY_DIGITS, extension, strlen(extension)) == 0;
}

static int latest_first(const void *a, const void *b) {
  const stored_file *x = a, *y = b;
  return (x->used_ns < y->used_ns) - (x->used_ns > y->used_ns);
}

static void trim_listed(balun_arena *arena, DIR *listing, int64_t most_bytes, int most_entries) {
  BALUN_CATCH(arena, );
  BALUN_LIST(stored_file) files = {0};
  for (const struct dirent *item; (item = readdir(listing));) {
    struct stat status;
    if (!is_ours(item->d_name) || fstatat(dirfd(listing), item->d_name, &status, 0) != 0)
      continue;
    int64_t used_ns = (int64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec;
    BALUN_PUSH(arena, files, {balun_format(arena, "%s", item->d_name), status.st_size, used_ns});
  }
  if (!files.items)
    return;

  qsort(files.items, (size_t)files.count, sizeof *files.items, latest_first);
  int64_t total_bytes = 0;
  for (int i = 0; i < files.count; i++) {
    total_bytes += files.items[i].size_bytes;
    if (total_bytes > most_bytes || i >= most_entries)
      unlinkat(dirfd(listing), files.items[i].name, 0);
  }
}

void balun_cache_trim(int folder, int64_t most_bytes, int most_entries) {
  int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0)
    return;
  DIR *listing = fdopendir(own);
  if (!listing) {
    close(own);
    return;
  }

  balun_arena arena = {0};
  trim_listed(&arena, listing, most_bytes, most_entries);
  balun_arena_release(&arena);
  closedir(listing);
}
