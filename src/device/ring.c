// Rings. On the host, an anonymous file is mapped into both halves of a reserved range.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "device/cuda/cuda.h"

typedef struct host_ring {
  struct host_ring *next;
  char *memory;
  size_t size_bytes;
} host_ring;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static host_ring *host_rings;

static bool map_twice(const host_ring *ring, int file, off_t offset, int flags) {
  for (size_t half = 0; half < 2; half++)
    if (mmap(ring->memory + half * ring->size_bytes, ring->size_bytes, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED | flags, file, offset) == MAP_FAILED)
      return false;
  return true;
}

// ---- Forks. A child would share such memory with its parent, so it is given a copy.

static int copies = -1; // during a fork: a file with the contents of all rings

static void copy_rings(void) {
  pthread_mutex_lock(&lock);
  copies = host_rings ? memfd_create("balun-ring", MFD_CLOEXEC) : -1;
  for (const host_ring *ring = host_rings; ring && copies >= 0; ring = ring->next) {
    if (balun_write_all(copies, ring->memory, ring->size_bytes) != 0) {
      close(copies);
      copies = -1;
    }
  }
}

static void end_fork(void) {
  if (copies >= 0)
    close(copies);
  pthread_mutex_unlock(&lock);
}

// With no memory for a copy, the child must at least not spoil its parent's samples.
static void adopt_copies(void) {
  off_t offset = 0;
  for (const host_ring *ring = host_rings; ring; ring = ring->next) {
    if (copies < 0 || !map_twice(ring, copies, offset, 0))
      mprotect(ring->memory, 2 * ring->size_bytes, PROT_NONE);
    offset += (off_t)ring->size_bytes;
  }
  end_fork();
}

__attribute__((constructor)) static void watch_for_forks(void) {
  pthread_atfork(copy_rings, end_fork, adopt_copies);
}

// ---- Rings on the host

// Returns 0 or an errno. Pages are touched now, rather than under a deadline.
static int map_ring(host_ring *ring) {
  ring->memory = mmap(NULL, 2 * ring->size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (ring->memory == MAP_FAILED)
    return errno;

  int file = memfd_create("balun-ring", MFD_CLOEXEC), cause = 0;
  if (file < 0 || ftruncate(file, (off_t)ring->size_bytes) != 0 ||
      !map_twice(ring, file, 0, MAP_POPULATE)) {
    cause = errno;
    munmap(ring->memory, 2 * ring->size_bytes);
  }
  if (file >= 0)
    close(file);
  return cause;
}

static balun_status create_on_host(size_t least_bytes, balun_ring *out, balun_error *err) {
  host_ring *ring = malloc(sizeof *ring);
  if (!ring)
    return balun_no_memory(err);
  ring->size_bytes = (size_t)balun_round_up((int64_t)least_bytes, sysconf(_SC_PAGESIZE));
  int cause = map_ring(ring);
  if (cause) {
    free(ring);
    return balun_fail(err, BALUN_NO_MEMORY, "cannot map a ring of %zu bytes: %s", least_bytes,
                      strerror(cause));
  }

  pthread_mutex_lock(&lock);
  ring->next = host_rings;
  host_rings = ring;
  pthread_mutex_unlock(&lock);
  *out = (balun_ring){ring->memory, ring->size_bytes, .is_mirrored = true};
  return BALUN_OK;
}

static void destroy_on_host(const char *memory) {
  pthread_mutex_lock(&lock);
  host_ring **link = &host_rings;
  while ((*link)->memory != memory)
    link = &(*link)->next;
  host_ring *ring = *link;
  *link = ring->next;
  pthread_mutex_unlock(&lock);

  munmap(ring->memory, 2 * ring->size_bytes);
  free(ring);
}

// ---- Rings on any device

balun_status balun_ring_create(balun_device *device, size_t least_bytes, balun_ring *out,
                               balun_error *err) {
  BALUN_TRY(balun_device_require_hardware(device, err));
  if (least_bytes == 0 || least_bytes > (size_t)1 << 48)
    return balun_fail(err, BALUN_INVALID, "a ring cannot have %zu bytes", least_bytes);

  if (device->info.kind == BALUN_DEVICE_CPU)
    return create_on_host(least_bytes, out, err);
  if (device->info.kind == BALUN_DEVICE_CUDA)
    return balun_cuda_create_ring(device, least_bytes, out, err);

  *out = (balun_ring){.size_bytes = balun_round_up((int64_t)least_bytes, BALUN_MEMORY_ALIGNMENT)};
  return balun_memory_allocate(device, 2 * out->size_bytes, (void **)&out->memory, err);
}

void balun_ring_destroy(balun_device *device, const balun_ring *ring) {
  if (!ring->memory || device->is_inherited)
    return;
  if (!ring->is_mirrored)
    balun_memory_free(device, ring->memory);
  else if (device->info.kind == BALUN_DEVICE_CUDA)
    balun_cuda_destroy_ring(device, ring);
  else
    destroy_on_host(ring->memory);
}

balun_status balun_ring_mirror(balun_queue *queue, const balun_ring *ring, char *start,
                               size_t size_bytes, balun_error *err) {
  if (ring->is_mirrored)
    return BALUN_OK;

  char *middle = ring->memory + ring->size_bytes;
  size_t early_bytes = balun_min((int64_t)size_bytes, middle - start);
  BALUN_TRY(balun_queue_copy(queue, start + ring->size_bytes, start, early_bytes, err));
  return balun_queue_copy(queue, ring->memory, middle, size_bytes - early_bytes, err);
}
