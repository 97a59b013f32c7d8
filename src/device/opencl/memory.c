// Addresses for OpenCL's buffers, which have none. An address holds a buffer's number in a table
// and an offset into it, with high bits that no pointer of the host's has. So it can be added to,
// it is looked up with no lock, and a copy can tell which of its ends is the host's.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/opencl.h"

enum { OFFSET_BITS = BALUN_CL_OFFSET_BITS, MOST_BUFFERS = BALUN_CL_MOST_BUFFERS };

typedef struct allocation {
  const balun_cl_device *device; // NULL while its number is free
  void *buffer;
  size_t size_bytes;
  uint64_t serial;
  int next_free;
} allocation;

// Pinned memory is a buffer that stays mapped. This stands at its start.
typedef struct pinned {
  void *buffer, *mapped;
} pinned;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static allocation table[MOST_BUFFERS];
static int n_used, first_free = -1;
static _Atomic uint64_t last_serial, n_releases;

// ---- Addresses

static void *address_of(int number) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return (void *)(BALUN_CL_FIRST_ADDRESS + ((uintptr_t)number << OFFSET_BITS));
}

static allocation *allocation_at(const void *address) {
  uintptr_t number = ((uintptr_t)address - BALUN_CL_FIRST_ADDRESS) >> OFFSET_BITS;
  return number < MOST_BUFFERS ? &table[number] : NULL;
}

balun_status balun_cl_find(const balun_cl_device *device, const void *address, size_t size_bytes,
                           balun_cl_place *out, balun_error *err) {
  const allocation *a = allocation_at(address);
  if (!a || a->device != device)
    return balun_fail(err, BALUN_INVALID, "%p is not in memory of this OpenCL device", address);

  size_t offset_bytes = (uintptr_t)address % ((uintptr_t)1 << OFFSET_BITS);
  if (offset_bytes > a->size_bytes || size_bytes > a->size_bytes - offset_bytes)
    return balun_fail(err, BALUN_INVALID,
                      "%zu bytes at offset %zu go past the end of an allocation of %zu", size_bytes,
                      offset_bytes, a->size_bytes);

  *out = (balun_cl_place){a->buffer, offset_bytes, a->serial};
  return BALUN_OK;
}

uint64_t balun_cl_count_releases(void) {
  return n_releases;
}

// Takes the buffer, even if it fails.
static balun_status give_address(const balun_cl_device *device, void *buffer, size_t size_bytes,
                                 void **out, balun_error *err) {
  pthread_mutex_lock(&lock);
  int number = first_free >= 0 ? first_free : n_used;
  bool has_room = number < MOST_BUFFERS && !(size_bytes >> OFFSET_BITS);
  if (has_room) {
    first_free = first_free >= 0 ? table[number].next_free : -1;
    n_used += number == n_used;
    table[number] = (allocation){device, buffer, size_bytes, .serial = ++last_serial};
  }
  pthread_mutex_unlock(&lock);

  if (!has_room) {
    balun_cl.clReleaseMemObject(buffer);
    return balun_fail(err, BALUN_NO_MEMORY, "there can be %d buffers, of less than 256 GiB each",
                      MOST_BUFFERS);
  }
  *out = address_of(number);
  return BALUN_OK;
}

// ---- The device's memory

// A driver may put off allocating until the first use, and running out would then fail a run.
static balun_status make_resident(const balun_cl_device *d, void *buffer, balun_error *err) {
  BALUN_CL_TRY(clEnqueueMigrateMemObjects, d->queue, 1, &buffer,
               CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED, 0, NULL, NULL);
  BALUN_CL_TRY(clFinish, d->queue);
  return BALUN_OK;
}

balun_status balun_cl_allocate(void *device, size_t size_bytes, void **out, balun_error *err) {
  const balun_cl_device *d = device;
  if (size_bytes > d->info.memory_bytes)
    return balun_fail(err, BALUN_NO_MEMORY, "it has %zu in all", d->info.memory_bytes);

  void *buffer;
  BALUN_CL_MAKE(buffer, clCreateBuffer, d->context, CL_MEM_READ_WRITE, size_bytes, NULL);
  balun_status status = make_resident(d, buffer, err);
  if (status == BALUN_OK)
    return give_address(d, buffer, size_bytes, out, err);
  balun_cl.clReleaseMemObject(buffer);
  return status;
}

void balun_cl_release(void *device, void *memory) {
  allocation *a = allocation_at(memory);
  if (!a || a->device != device)
    return;

  pthread_mutex_lock(&lock);
  void *buffer = a->buffer;
  *a = (allocation){.next_free = first_free};
  first_free = (int)(a - table);
  n_releases++;
  pthread_mutex_unlock(&lock);
  balun_cl.clReleaseMemObject(buffer);
}

balun_status balun_cl_wrap(void *device, void *buffer, size_t size_bytes, void **out,
                           balun_error *err) {
  void *context;
  size_t whole_bytes;
  BALUN_CL_TRY(clGetMemObjectInfo, buffer, CL_MEM_CONTEXT, sizeof context, &context, NULL);
  BALUN_CL_TRY(clGetMemObjectInfo, buffer, CL_MEM_SIZE, sizeof whole_bytes, &whole_bytes, NULL);
  if (context != ((balun_cl_device *)device)->context || size_bytes > whole_bytes)
    return balun_fail(err, BALUN_INVALID,
                      "the buffer must be of the device's context, and hold %zu bytes", size_bytes);

  BALUN_CL_TRY(clRetainMemObject, buffer);
  return give_address(device, buffer, size_bytes, out, err);
}

void *balun_cl_native_memory(void *device, const void *memory, size_t *offset_bytes) {
  balun_cl_place place = {0};
  balun_cl_find(device, memory, 0, &place, NULL);
  *offset_bytes = place.offset_bytes;
  return place.buffer;
}

// ---- True addresses, which only a kernel can tell

static balun_status start_locating(balun_cl_device *d, balun_error *err) {
  static const balun_source source = {
      .name = "locate",
      .text = "__kernel void locate(__global ulong *all, __global char *one, int number) {\n"
              "  all[number] = (ulong)one;\n"
              "}\n"};
  if (!d->locator.function)
    BALUN_TRY(balun_cl_load(d, &source, NULL, 0, &d->locator, err));
  if (!d->true_addresses)
    BALUN_TRY(balun_cl_allocate(d, MOST_BUFFERS * sizeof(uint64_t), &d->true_addresses, err));
  return BALUN_OK;
}

static balun_status locate_new_buffers(balun_cl_device *d, balun_error *err) {
  for (int32_t number = 0; number < n_used; number++) {
    if (table[number].device != d || table[number].serial <= d->located_serial)
      continue;
    void *pointers[] = {d->true_addresses, address_of(number)};
    balun_kernel_call call = {&d->locator,       .groups = 1,    .lanes = 1,
                              .n_pointers = 2,   .n_scalars = 1, .pointers = pointers,
                              .scalars = &number};
    BALUN_TRY(balun_cl_launch(d, d->queue, &call, err));
  }
  BALUN_CL_TRY(clFinish, d->queue);
  d->located_serial = last_serial;
  return BALUN_OK;
}

balun_status balun_cl_true_addresses(balun_cl_device *device, void **out, balun_error *err) {
  static pthread_mutex_t start_lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&start_lock);
  balun_status status = start_locating(device, err);
  pthread_mutex_unlock(&start_lock);

  if (status == BALUN_OK && device->located_serial != last_serial) {
    pthread_mutex_lock(&lock);
    status = locate_new_buffers(device, err);
    pthread_mutex_unlock(&lock);
  }
  *out = device->true_addresses;
  return status;
}

// ---- Pinned memory

balun_status balun_cl_allocate_host(void *device, size_t size_bytes, void **out, balun_error *err) {
  const balun_cl_device *d = device;
  size_t total_bytes = size_bytes + 2 * (size_t)BALUN_MEMORY_ALIGNMENT;
  void *buffer;
  BALUN_CL_MAKE(buffer, clCreateBuffer, d->context, CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR,
                total_bytes, NULL);

  int result = 0;
  char *mapped = balun_cl.clEnqueueMapBuffer(d->queue, buffer, true, CL_MAP_READ_AND_WRITE, 0,
                                             total_bytes, 0, NULL, NULL, &result);
  if (!mapped) {
    balun_cl.clReleaseMemObject(buffer);
    return balun_cl_fail(result, "clEnqueueMapBuffer", err);
  }

  *out = mapped + 2 * (size_t)BALUN_MEMORY_ALIGNMENT - (uintptr_t)mapped % BALUN_MEMORY_ALIGNMENT;
  ((pinned *)*out)[-1] = (pinned){buffer, mapped};
  return BALUN_OK;
}

void balun_cl_release_host(void *device, void *host) {
  const balun_cl_device *d = device;
  pinned p = ((pinned *)host)[-1];
  balun_cl.clEnqueueUnmapMemObject(d->queue, p.buffer, p.mapped, 0, NULL, NULL);
  balun_cl.clFinish(d->queue);
  balun_cl.clReleaseMemObject(p.buffer);
}

// ---- Copies

static balun_status send_off(const balun_cl_device *d, void *queue, balun_error *err) {
  if (queue == d->queue)
    BALUN_CL_TRY(clFinish, queue);
  else
    BALUN_CL_TRY(clFlush, queue);
  return BALUN_OK;
}

balun_status balun_cl_copy(void *device, void *queue, void *to, const void *from, size_t size_bytes,
                           balun_error *err) {
  const balun_cl_device *d = device;
  queue = queue ? queue : d->queue;
  balun_cl_place sink = {0}, source = {0};
  if (allocation_at(to))
    BALUN_TRY(balun_cl_find(d, to, size_bytes, &sink, err));
  if (allocation_at(from))
    BALUN_TRY(balun_cl_find(d, from, size_bytes, &source, err));

  if (sink.buffer && source.buffer) {
    BALUN_CL_TRY(clEnqueueCopyBuffer, queue, source.buffer, sink.buffer, source.offset_bytes,
                 sink.offset_bytes, size_bytes, 0, NULL, NULL);
  } else if (sink.buffer) {
    BALUN_CL_TRY(clEnqueueWriteBuffer, queue, sink.buffer, false, sink.offset_bytes, size_bytes,
                 from, 0, NULL, NULL);
  } else if (source.buffer) {
    BALUN_CL_TRY(clEnqueueReadBuffer, queue, source.buffer, false, source.offset_bytes, size_bytes,
                 to, 0, NULL, NULL);
  } else {
    BALUN_CL_TRY(clFinish, queue);
    memcpy(to, from, size_bytes);
  }
  return send_off(d, queue, err);
}

balun_status balun_cl_fill(void *device, void *queue, void *memory, uint8_t value,
                           size_t size_bytes, balun_error *err) {
  const balun_cl_device *d = device;
  queue = queue ? queue : d->queue;
  balun_cl_place place;
  BALUN_TRY(balun_cl_find(d, memory, size_bytes, &place, err));

  // A wider pattern is faster.
  uint32_t pattern = value * 0x01010101U;
  size_t pattern_bytes = (place.offset_bytes | size_bytes) % sizeof pattern ? 1 : sizeof pattern;
  BALUN_CL_TRY(clEnqueueFillBuffer, queue, place.buffer, &pattern, pattern_bytes,
               place.offset_bytes, size_bytes, 0, NULL, NULL);
  return send_off(d, queue, err);
}
