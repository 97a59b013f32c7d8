// A list of spare blocks. The hard case is a block that went out through DLPack on a GPU: the
// consumer lets go when its tensor dies, while kernels that read it may still be queued, on streams
// that we were never told of or that no longer exist. Only a wait for the whole device proves such
// a block free, so a few are left to gather and then share one wait.
#include "pool.h"

#define STOCK_BYTES ((size_t)64 << 20)
#define STOCK_PER_OUTPUT 3 // whatever their size: the last result, the next one and one to spare
#define LENT_PER_WAIT 16

static balun_block *unlink_block(balun_pool *pool, balun_block **link) {
  balun_block *block = *link;
  *link = block->next;
  pool->n_spare--;
  pool->spare_bytes -= block->capacity;
  return block;
}

static balun_block *take_spare(balun_pool *pool, size_t capacity) {
  for (balun_block **link = &pool->spare; *link; link = &(*link)->next)
    if ((*link)->capacity == capacity && !(*link)->lent)
      return unlink_block(pool, link);
  return NULL;
}

static bool is_overstocked(const balun_pool *pool) {
  return pool->spare_bytes > STOCK_BYTES && pool->n_spare > STOCK_PER_OUTPUT * pool->n_outputs;
}

static bool should_reclaim(const balun_pool *pool, size_t capacity) {
  size_t count = 0;
  for (const balun_block *block = pool->spare; block; block = block->next)
    count += block->lent && block->capacity == capacity;
  return count >= LENT_PER_WAIT || (count > 0 && pool->spare_bytes >= STOCK_BYTES / 2);
}

// Freeing a GPU's memory waits for everything queued on it.
static bool wait_for_device(balun_device *device) {
  void *memory;
  if (balun_memory_allocate(device, 1, &memory, NULL) != BALUN_OK)
    return false;
  balun_memory_free(device, memory);
  return true;
}

// Blocks that come back during the wait are not covered by it, so the list is set aside meanwhile.
static void reclaim_lent(balun_pool *pool) {
  balun_pool aside = {.device = pool->device};
  while (pool->spare)
    balun_pool_give(&aside, unlink_block(pool, &pool->spare));

  PyThreadState *thread = PyEval_SaveThread();
  bool idle = wait_for_device(aside.device);
  PyEval_RestoreThread(thread);

  while (aside.spare) {
    balun_block *block = unlink_block(&aside, &aside.spare);
    block->lent &= !idle;
    balun_pool_give(pool, block);
  }
}

static balun_block *allocate_block(balun_device *device, size_t capacity) {
  balun_block *block = PyMem_Calloc(1, sizeof *block);
  if (!block) {
    PyErr_NoMemory();
    return NULL;
  }

  balun_error err;
  block->capacity = capacity;
  if (balun_memory_allocate(device, capacity ? capacity : 1, &block->memory, &err) != BALUN_OK) {
    PyMem_Free(block);
    return balun_py_raise(&err);
  }
  return block;
}

static void free_blocks(balun_device *device, balun_block *block) {
  while (block) {
    balun_block *next = block->next;
    if (block->lent)
      wait_for_device(device);
    balun_memory_free(device, block->memory);
    PyMem_Free(block);
    block = next;
  }
}

balun_block *balun_pool_take(balun_pool *pool, size_t capacity) {
  balun_block *block = take_spare(pool, capacity);
  if (!block && should_reclaim(pool, capacity)) {
    reclaim_lent(pool);
    block = take_spare(pool, capacity);
  }
  return block ? block : allocate_block(pool->device, capacity);
}

void balun_pool_give(balun_pool *pool, balun_block *block) {
  block->next = pool->spare;
  pool->spare = block;
  pool->n_spare++;
  pool->spare_bytes += block->capacity;
}

void balun_pool_trim(balun_pool *pool) {
  if (!is_overstocked(pool))
    return;

  balun_pool kept = {.device = pool->device, .n_outputs = pool->n_outputs};
  while (pool->spare && !is_overstocked(&kept))
    balun_pool_give(&kept, unlink_block(pool, &pool->spare));
  balun_pool_give(pool, unlink_block(&kept, &kept.spare)); // the one too many

  balun_pool_clear(pool);
  while (kept.spare)
    balun_pool_give(pool, unlink_block(&kept, &kept.spare));
}

void balun_pool_clear(balun_pool *pool) {
  free_blocks(pool->device, pool->spare);
  *pool = (balun_pool){.device = pool->device, .n_outputs = pool->n_outputs};
}
