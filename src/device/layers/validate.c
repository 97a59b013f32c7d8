// The validation layer: a tree of every live allocation and handle, by address. What is freed stays
// in it for a while, and keeps its memory, so that a late use is told apart from a new object.
#include <search.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/layers/layers.h"

enum { GUARD_PATTERN = 0xA5, MOST_RETIRED = 256, MOST_RETIRED_BYTES = 64 << 20 };

typedef struct item {
  balun_object object;
  bool is_retired;
} item;

static const char *const kind_names[] = {
    "allocation", "pinned allocation", "wrapped memory", "queue",
    "event",      "executable",        "command buffer",
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;

// The oldest first, in a ring.
static item *retired[MOST_RETIRED];
static int first_retired, n_retired;
static size_t retired_bytes;

static size_t extent_of(const balun_object *object) {
  return object->size_bytes + (object->kind == BALUN_OBJECT_MEMORY ? BALUN_GUARD_BYTES : 0);
}

// Objects that overlap are equal.
static int by_address(const void *a, const void *b) {
  const balun_object *x = a, *y = b;
  uintptr_t x_start = (uintptr_t)x->address, y_start = (uintptr_t)y->address;
  return (x_start >= y_start + extent_of(y)) - (y_start >= x_start + extent_of(x));
}

static void lock_tree(void) {
  balun_hold_forks();
  pthread_mutex_lock(&lock);
}

static void unlock_tree(void) {
  pthread_mutex_unlock(&lock);
  balun_allow_forks();
}

static item *find(const void *address) {
  balun_object key = {BALUN_OBJECT_QUEUE, .address = (void *)address, .size_bytes = 1};
  item **node = tfind(&key, &tree, by_address);
  return node ? *node : NULL;
}

// A copy of the item that holds the address, with no device if there is none.
static item look_up(const void *address) {
  lock_tree();
  const item *found = find(address);
  item copy = found ? *found : (item){0};
  unlock_tree();
  return copy;
}

static void complain(const char *message) {
  fprintf(stderr, "balun %s\n", message);
}

// ---- Checks

balun_status balun_validate_handle(balun_object_kind kind, const void *handle, balun_error *err) {
  item e = look_up(handle);
  if (!e.object.device || e.object.kind != kind || e.object.address != handle)
    return balun_fail(err, BALUN_INVALID, "validation: %p is no %s", handle, kind_names[kind]);
  if (e.is_retired)
    return balun_fail(err, BALUN_INVALID, "validation: %s %p was %s already", kind_names[kind],
                      handle, kind <= BALUN_OBJECT_WRAPPED_MEMORY ? "freed" : "destroyed");
  return BALUN_OK;
}

bool balun_is_sound(balun_object_kind kind, const void *handle) {
  balun_error err;
  if (!balun_validating || balun_validate_handle(kind, handle, &err) == BALUN_OK)
    return true;
  complain(err.message);
  return false;
}

balun_status balun_validate_range(const balun_device *device, const char *role, const void *start,
                                  size_t size_bytes, balun_error *err) {
  item e = look_up(start);
  const balun_object *o = &e.object;
  if (!o->device)
    return BALUN_OK;

  if (o->kind > BALUN_OBJECT_WRAPPED_MEMORY || e.is_retired)
    return balun_fail(err, BALUN_INVALID, "validation: %s %p is in %s %p%s", role, start,
                      kind_names[o->kind], o->address, e.is_retired ? ", which was freed" : "");

  bool is_hosts = o->kind == BALUN_OBJECT_HOST_MEMORY || o->device->info.kind == BALUN_DEVICE_CPU;
  if (o->device != device && !is_hosts)
    return balun_fail(err, BALUN_INVALID, "validation: %s %p is memory of %s, not of %s", role,
                      start, o->device->info.name, device->info.name);

  size_t offset = (size_t)((uintptr_t)start - (uintptr_t)o->address);
  if (offset > o->size_bytes || size_bytes > o->size_bytes - offset)
    return balun_fail(err, BALUN_INVALID,
                      "validation: %s has %zu bytes at offset %zu of %s %p, which has %zu", role,
                      size_bytes, offset, kind_names[o->kind], o->address, o->size_bytes);
  return BALUN_OK;
}

balun_status balun_validate_copy(const balun_device *device, const void *to, const void *from,
                                 size_t size_bytes, balun_error *err) {
  uintptr_t a = (uintptr_t)to, b = (uintptr_t)from;
  if (!to || !from)
    return balun_fail(err, BALUN_INVALID, "validation: a copy to %p from %p", to, from);
  BALUN_TRY(balun_validate_range(device, "the copy's destination", to, size_bytes, err));
  BALUN_TRY(balun_validate_range(device, "the copy's source", from, size_bytes, err));
  if ((a < b ? b - a : a - b) < size_bytes)
    return balun_fail(err, BALUN_INVALID, "validation: a copy of %zu bytes to %p from %p overlaps",
                      size_bytes, to, from);
  return BALUN_OK;
}

static void check_guard(const balun_object *o) {
  unsigned char guard[BALUN_GUARD_BYTES];
  if (balun_device_wait(o->device, NULL) != BALUN_OK ||
      o->device->backend->copy(o->device->handle, NULL, guard, (char *)o->address + o->size_bytes,
                               sizeof guard, NULL) != BALUN_OK)
    return;

  for (size_t i = 0; i < sizeof guard; i++) {
    if (guard[i] != GUARD_PATTERN) {
      fprintf(stderr, "balun validation: byte %zu of allocation %p, which has %zu, was written\n",
              o->size_bytes + i, o->address, o->size_bytes);
      return;
    }
  }
}

// ---- Lives

void balun_register(balun_object object) {
  if (object.kind == BALUN_OBJECT_MEMORY)
    object.device->backend->fill(object.device->handle, NULL,
                                 (char *)object.address + object.size_bytes, GUARD_PATTERN,
                                 BALUN_GUARD_BYTES, NULL);

  item *e = malloc(sizeof *e);
  if (!e)
    return;
  *e = (item){.object = object};

  lock_tree();
  item **node = tsearch(e, &tree, by_address);
  if (!node || *node != e)
    free(e);
  unlock_tree();
}

static void release_oldest(void) {
  item *e = retired[first_retired];
  const balun_object *o = &e->object;
  first_retired = (first_retired + 1) % MOST_RETIRED;
  n_retired--;
  retired_bytes -= o->size_bytes;
  tdelete(e, &tree, by_address);

  if (o->kind == BALUN_OBJECT_HOST_MEMORY)
    o->device->backend->release_host(o->device->handle, o->address);
  else if (o->kind <= BALUN_OBJECT_WRAPPED_MEMORY)
    o->device->backend->release(o->device->handle, o->address);
  else
    free(o->address);
  free(e);
}

void balun_retire(balun_object_kind kind, const void *address) {
  if (!balun_is_sound(kind, address))
    return;
  if (kind == BALUN_OBJECT_MEMORY) {
    item copy = look_up(address);
    check_guard(&copy.object);
  }

  lock_tree();
  item *e = find(address);
  e->is_retired = true;
  retired[(first_retired + n_retired++) % MOST_RETIRED] = e;
  retired_bytes += e->object.size_bytes;
  while (n_retired == MOST_RETIRED || retired_bytes > MOST_RETIRED_BYTES)
    release_oldest();
  unlock_tree();
}

void balun_free_handle(balun_object_kind kind, void *handle) {
  if (balun_validating)
    balun_retire(kind, handle);
  else
    free(handle);
}

static void report_leak(const void *node, VISIT visit, int depth) {
  (void)depth;
  const item *e = *(item *const *)node;
  const balun_object *o = &e->object;
  if (e->is_retired || (visit != postorder && visit != leaf))
    return;

  fprintf(stderr, "balun validation: leaked %s %p on %s", kind_names[o->kind], o->address,
          o->device->info.name);
  fprintf(stderr, o->kind <= BALUN_OBJECT_WRAPPED_MEMORY ? ", %zu bytes\n" : "\n", o->size_bytes);
}

void balun_report_leaks(void) {
  lock_tree();
  twalk(tree, report_leak);
  unlock_tree();
}
