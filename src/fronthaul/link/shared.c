// A link in a shared-memory file: a ring each way, with one writer and one reader and no lock.
//
// An end holds a lock on one byte of the file, which the kernel drops when its process dies. That
// is how the other end knows, and how the last to leave knows to remove the file. Positions only
// rise, and stay in the file, so an end that returns carries on from them.
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "balun/link.h"
#include "base/error.h"

enum {
  LINE_BYTES = 64,
  HEADER_BYTES = 4096,
  MOST_RING_BYTES = 1 << 30,
  LONGEST_NAME = 100,
  DOOR = 2, // the byte that is locked while an end comes or goes; 0 and 1 are the ends' own
};

// What one end writes, each on a cache line of its own.
typedef struct end_state {
  _Alignas(2 * LINE_BYTES) _Atomic uint64_t written;
  _Alignas(2 * LINE_BYTES) _Atomic uint64_t read;
  _Alignas(2 * LINE_BYTES) _Atomic uint64_t arrivals;
} end_state;

// Starts on a cache line. One without a size sends the reader to the start of the ring.
typedef struct record {
  uint64_t size_bytes;
  int64_t time_ns;
  uint8_t data[];
} record;

typedef struct shared_link {
  balun_link base;
  char path[LONGEST_NAME + 32];
  int file, end;
  pid_t opener; // its children have the same locks, but no claim to them
  size_t ring_bytes;
  uint8_t *mapping, *out, *in;
  end_state *own, *other;
  uint64_t written, read;             // ahead of those in `own` while a frame is in hand
  uint64_t other_written, other_read; // as last seen, which spares most looks at the shared lines
} shared_link;

int64_t balun_tai_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_TAI, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// ---- Frames

static uint64_t record_bytes(size_t size_bytes) {
  return (sizeof(record) + size_bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
}

static void *reserve(balun_link *link, size_t most_bytes) {
  shared_link *s = (shared_link *)link;
  if (most_bytes > s->ring_bytes / 4)
    return NULL;

  uint64_t left_bytes = s->ring_bytes - s->written % s->ring_bytes;
  uint64_t skipped_bytes = left_bytes < record_bytes(most_bytes) ? left_bytes : 0;
  uint64_t end = s->written + skipped_bytes + record_bytes(most_bytes);
  if (end - s->other_read > s->ring_bytes)
    s->other_read = atomic_load_explicit(&s->other->read, memory_order_acquire);
  if (end - s->other_read > s->ring_bytes)
    return NULL;

  if (skipped_bytes)
    ((record *)(s->out + s->written % s->ring_bytes))->size_bytes = 0;
  s->written += skipped_bytes;
  return ((record *)(s->out + s->written % s->ring_bytes))->data;
}

static void commit(balun_link *link, size_t size_bytes) {
  shared_link *s = (shared_link *)link;
  if (!size_bytes)
    return;

  *(record *)(s->out + s->written % s->ring_bytes) = (record){size_bytes, balun_tai_ns()};
  s->written += record_bytes(size_bytes);
  atomic_store_explicit(&s->own->written, s->written, memory_order_release);
}

static void flush(balun_link *link) {
  (void)link;
}

static uint64_t look_at_writer(const shared_link *s) {
  return atomic_load_explicit(&s->other->written, memory_order_acquire) / LINE_BYTES * LINE_BYTES;
}

static bool receive(balun_link *link, balun_frame *out) {
  shared_link *s = (shared_link *)link;
  if (atomic_load_explicit(&s->own->read, memory_order_relaxed) != s->read)
    atomic_store_explicit(&s->own->read, s->read, memory_order_release);
  if (s->read == s->other_written)
    s->other_written = look_at_writer(s);

  while (s->read != s->other_written) {
    uint64_t offset = s->read % s->ring_bytes, waiting_bytes = s->other_written - s->read;
    const record *next = (const record *)(s->in + offset);
    uint64_t size_bytes = *(const volatile uint64_t *)&next->size_bytes;
    uint64_t step_bytes = size_bytes ? record_bytes(size_bytes) : s->ring_bytes - offset;

    // Only a peer that is not this code writes such a record. All that it has sent is dropped.
    if (waiting_bytes > s->ring_bytes || size_bytes > s->ring_bytes - offset - sizeof *next ||
        step_bytes > waiting_bytes)
      break;

    s->read += step_bytes;
    if (size_bytes) {
      *out = (balun_frame){next->data, size_bytes, next->time_ns};
      return true;
    }
  }
  s->read = s->other_written;
  return false;
}

// ---- Coming and going

static bool lock(const shared_link *s, int command, short type, int byte) {
  struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
  int result;
  while ((result = fcntl(s->file, command, &range)) != 0 && errno == EINTR)
    continue;
  return result == 0 && (command != F_OFD_GETLK || range.l_type == F_UNLCK);
}

static bool is_alone(const shared_link *s) {
  return lock(s, F_OFD_GETLK, F_WRLCK, !s->end);
}

static uint64_t peer(balun_link *link) {
  shared_link *s = (shared_link *)link;
  return is_alone(s) ? 0 : s->other->arrivals;
}

static void close_link(balun_link *link) {
  shared_link *s = (shared_link *)link;
  if (s->file >= 0 && s->opener == getpid()) {
    if (lock(s, F_OFD_SETLKW, F_WRLCK, DOOR) && lock(s, F_OFD_SETLK, F_WRLCK, s->end) &&
        is_alone(s))
      shm_unlink(s->path);
    lock(s, F_OFD_SETLK, F_UNLCK, s->end);
    lock(s, F_OFD_SETLK, F_UNLCK, DOOR);
  }

  if (s->mapping)
    munmap(s->mapping, HEADER_BYTES + 2 * s->ring_bytes);
  if (s->file >= 0)
    close(s->file);
  free(s);
}

static balun_status fail_on(const shared_link *s, int cause, balun_error *err) {
  balun_status status = cause == ENOMEM ? BALUN_NO_MEMORY : BALUN_IO;
  return balun_fail(err, status, "/dev/shm%s: %s", s->path, strerror(cause));
}

// Opens the file with its door locked. If its last user removed it meanwhile, this starts over.
static balun_status enter(shared_link *s, struct stat *found, balun_error *err) {
  for (;;) {
    int file = s->file = shm_open(s->path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || fstat(file, found) != 0)
      return fail_on(s, errno, err);

    bool is_private = found->st_uid == geteuid() && !(found->st_mode & 077);
    if (is_private && (!lock(s, F_OFD_SETLKW, F_WRLCK, DOOR) || fstat(file, found) != 0))
      return fail_on(s, errno, err);
    if (is_private && found->st_nlink)
      return BALUN_OK;

    close(file);
    s->file = -1;
    if (!is_private)
      return balun_fail(err, BALUN_IO, "/dev/shm%s is open to another user", s->path);
  }
}

// The memory is claimed now, as a full /dev/shm would otherwise kill whoever touches it.
static balun_status map_file(shared_link *s, size_t found_bytes, balun_error *err) {
  size_t file_bytes = HEADER_BYTES + 2 * s->ring_bytes;
  if (is_alone(s)) {
    int cause = ftruncate(s->file, 0) ? errno : posix_fallocate(s->file, 0, (off_t)file_bytes);
    if (cause)
      return fail_on(s, cause, err);
  } else if (found_bytes != file_bytes) {
    return balun_fail(err, BALUN_INVALID,
                      "/dev/shm%s has %zu bytes, not %zu: its ends are set up differently", s->path,
                      found_bytes, file_bytes);
  }

  void *mapping =
      mmap(NULL, file_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, s->file, 0);
  if (mapping == MAP_FAILED)
    return fail_on(s, errno, err);
  s->mapping = mapping;
  return BALUN_OK;
}

static balun_status attach(shared_link *s, balun_error *err) {
  struct stat found;
  BALUN_TRY(enter(s, &found, err));
  if (!lock(s, F_OFD_GETLK, F_WRLCK, s->end))
    return balun_fail(err, BALUN_UNAVAILABLE, "another process holds this end of /dev/shm%s",
                      s->path);
  BALUN_TRY(map_file(s, (size_t)found.st_size, err));

  s->own = (end_state *)s->mapping + s->end;
  s->other = (end_state *)s->mapping + !s->end;
  s->out = s->mapping + HEADER_BYTES + s->end * s->ring_bytes;
  s->in = s->mapping + HEADER_BYTES + !s->end * s->ring_bytes;

  s->written = s->own->written / LINE_BYTES * LINE_BYTES;
  s->other_read = s->other->read;
  s->own->read = s->read = s->other_written = look_at_writer(s);
  s->own->arrivals++;

  // Only now does the other end see this one, so all that it sends from then on arrives.
  if (!lock(s, F_OFD_SETLK, F_WRLCK, s->end) || !lock(s, F_OFD_SETLK, F_UNLCK, DOOR))
    return fail_on(s, errno, err);
  return BALUN_OK;
}

static balun_status check_config(const balun_shared_link_config *config, balun_error *err) {
  static const char letters[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_";
  const char *name = config->name ? config->name : "";
  if (!*name || strlen(name) > LONGEST_NAME || name[strspn(name, letters)])
    return balun_fail(
        err, BALUN_INVALID,
        "a link is named '%.200s': expected up to %d letters, digits, '.', '-' and '_'", name,
        LONGEST_NAME);
  if (config->end != 0 && config->end != 1)
    return balun_fail(err, BALUN_INVALID, "a link has no end %d", config->end);
  if (!config->ring_bytes || config->ring_bytes % 4096 || config->ring_bytes > MOST_RING_BYTES)
    return balun_fail(err, BALUN_INVALID,
                      "a ring of %zu bytes: expected a multiple of 4096, up to 1 GiB",
                      config->ring_bytes);
  return BALUN_OK;
}

balun_status balun_shared_link_open(const balun_shared_link_config *config, balun_link **out,
                                    balun_error *err) {
  BALUN_TRY(check_config(config, err));
  shared_link *s = malloc(sizeof *s);
  if (!s)
    return balun_no_memory(err);

  *s = (shared_link){.base = {reserve, commit, flush, receive, peer, close_link},
                     .file = -1,
                     .end = config->end,
                     .opener = getpid(),
                     .ring_bytes = config->ring_bytes};
  snprintf(s->path, sizeof s->path, "/balun-%u-%s", (unsigned)geteuid(), config->name);

  balun_status status = attach(s, err);
  if (status == BALUN_OK)
    *out = &s->base;
  else
    close_link(&s->base);
  return status;
}
