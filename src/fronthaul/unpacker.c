// One slot's U-plane sections go in, in any order, and its grid comes out on the device.
//
// The host appends each section to its symbol's page and notes where each PRB went. A page's
// entries and data lie together, so one copy moves a symbol, and when the last packet comes only
// its own symbol is still to move. Every page moves in every slot, so nothing stale is ever read.
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/numbers.h"
#include "fronthaul/kernels.h"

enum { PAGES_IN_A_COPY = 5 };

typedef struct page {
  uint32_t *entries; // where it starts
  size_t used_bytes;
  int missing; // of the expected PRBs
  bool moved;  // since it last changed
  bool is_logged;
} page;

struct balun_unpacker {
  balun_fronthaul_grid shape;
  balun_device *device;
  balun_context *context;
  uint8_t *host_pages, *device_pages; // the second is NULL if the kernels read the first
  page pages[BALUN_ORAN_SYMBOLS];
  bool is_over; // the slot has had its run

  // Of an early one.
  _Atomic uint32_t *log; // pinned
  int n_logged;
  int64_t armed_ns; // or 0 if its kernels do not wait
};

static balun_status prepare(balun_unpacker *u, bool is_early, balun_queue *queue,
                            balun_error *err) {
  balun_device_kind kind = balun_device_describe(u->device)->kind;
  if (is_early && kind != BALUN_DEVICE_CUDA)
    return balun_fail(err, BALUN_UNSUPPORTED, "only an unpacker on CUDA can be early");
  BALUN_TRY(balun_unpack_context(&u->shape, is_early, queue, &u->context, err));

  if (is_early) {
    size_t log_bytes = LOG_WORDS * sizeof *u->log;
    BALUN_TRY(balun_memory_allocate_host(u->device, log_bytes, (void **)&u->log, err));
    BALUN_TRY(balun_context_bind_input(u->context, 1, (void *)u->log, log_bytes, err));
  }

  size_t page_bytes = (size_t)balun_page_bytes(&u->shape);
  size_t pages_bytes = BALUN_ORAN_SYMBOLS * page_bytes;
  BALUN_TRY(balun_memory_allocate_host(u->device, pages_bytes, (void **)&u->host_pages, err));
  if (kind != BALUN_DEVICE_CPU && !is_early)
    BALUN_TRY(balun_memory_allocate(u->device, pages_bytes, (void **)&u->device_pages, err));
  for (int symbol = 0; symbol < BALUN_ORAN_SYMBOLS; symbol++)
    u->pages[symbol].entries = (uint32_t *)(u->host_pages + symbol * page_bytes);

  balun_unpacker_begin(u);
  const void *pages = u->device_pages ? u->device_pages : u->host_pages;
  return balun_context_bind_input(u->context, 0, pages, pages_bytes, err);
}

balun_status balun_unpacker_create(const balun_fronthaul_grid *grid, balun_queue *queue,
                                   bool is_early, balun_unpacker **out, balun_error *err) {
  balun_unpacker *unpacker = calloc(1, sizeof *unpacker);
  if (!unpacker)
    return balun_no_memory(err);
  unpacker->shape = *grid;
  unpacker->device = balun_queue_device(queue);

  balun_status status = prepare(unpacker, is_early, queue, err);
  if (status == BALUN_OK)
    *out = unpacker;
  else
    balun_unpacker_destroy(unpacker);
  return status;
}

static void append_to_log(balun_unpacker *u, uint32_t word) {
  atomic_store_explicit(&u->log[u->n_logged++], word, memory_order_release);
}

void balun_unpacker_destroy(balun_unpacker *unpacker) {
  if (!unpacker)
    return;

  if (unpacker->armed_ns)
    append_to_log(unpacker, LOG_GIVE_UP);
  balun_context_destroy(unpacker->context);
  balun_memory_free_host(unpacker->device, (void *)unpacker->log);
  balun_memory_free_host(unpacker->device, unpacker->host_pages);
  balun_memory_free(unpacker->device, unpacker->device_pages);
  free(unpacker);
}

// ---- Filling

void balun_unpacker_begin(balun_unpacker *unpacker) {
  size_t entry_bytes = sizeof(uint32_t) * (size_t)balun_page_entries(&unpacker->shape);
  for (page *p = unpacker->pages; p < unpacker->pages + BALUN_ORAN_SYMBOLS; p++) {
    memset(p->entries, 0, entry_bytes);
    *p = (page){p->entries, .used_bytes = entry_bytes};
  }

  unpacker->is_over = false;
  while (unpacker->n_logged)
    atomic_store_explicit(&unpacker->log[--unpacker->n_logged], 0, memory_order_relaxed);
}

// The entry of the section's first PRB, or NULL if any of it is off the grid.
static uint32_t *first_entry(const balun_unpacker *u, int cell, int antenna, int symbol,
                             const balun_oran_section *section) {
  const balun_fronthaul_grid *shape = &u->shape;
  int64_t last_prb =
      section->start_prb + (section->n_prb - (int64_t)1) * (1 + section->every_other);
  if (cell < 0 || cell >= shape->cells || antenna < 0 || antenna >= shape->antennas || symbol < 0 ||
      symbol >= BALUN_ORAN_SYMBOLS || section->start_prb < 0 || section->n_prb < 1 ||
      last_prb >= shape->n_prb)
    return NULL;

  int row = cell * shape->antennas + antenna;
  return u->pages[symbol].entries + row * shape->n_prb + section->start_prb;
}

// These two loops visit every PRB of a slot. Inlined with a constant step, they go by vectors.

static inline int count_with(const uint32_t *entries, int count, int step, uint32_t bits) {
  int found = 0;
  for (int i = 0; i < count; i++)
    found += (entries[i * step] & bits) != 0;
  return found;
}

static inline void mark(uint32_t *entries, int count, int step, uint32_t first,
                        uint32_t increment) {
  for (int i = 0; i < count; i++)
    entries[i * step] |= first + (uint32_t)i * increment;
}

static int count_entries(const uint32_t *entries, const balun_oran_section *s, uint32_t bits) {
  return s->every_other ? count_with(entries, s->n_prb, 2, bits)
                        : count_with(entries, s->n_prb, 1, bits);
}

static void mark_entries(uint32_t *entries, const balun_oran_section *s, uint32_t first,
                         uint32_t increment) {
  if (s->every_other)
    mark(entries, s->n_prb, 2, first, increment);
  else
    mark(entries, s->n_prb, 1, first, increment);
}

bool balun_unpacker_expect(balun_unpacker *unpacker, int cell, const balun_oran_section *section) {
  if (!first_entry(unpacker, cell, 0, section->symbol, section) ||
      section->n_symbols > BALUN_ORAN_SYMBOLS - section->symbol)
    return false;

  for (int symbol = section->symbol; symbol < section->symbol + section->n_symbols; symbol++) {
    page *p = &unpacker->pages[symbol];
    for (int antenna = 0; antenna < unpacker->shape.antennas; antenna++) {
      uint32_t *entries = first_entry(unpacker, cell, antenna, symbol, section);
      p->missing +=
          section->n_prb - count_entries(entries, section, ENTRY_EXPECTED | ENTRY_WIDTH_MASK);
      mark_entries(entries, section, ENTRY_EXPECTED, 0);
    }
  }
  return true;
}

int balun_unpacker_count(const balun_unpacker *unpacker, int cell, int antenna,
                         const balun_oran_section *section) {
  const uint32_t *entries = first_entry(unpacker, cell, antenna, section->symbol, section);
  return entries ? count_entries(entries, section, ENTRY_WIDTH_MASK) : -1;
}

bool balun_unpacker_add(balun_unpacker *unpacker, int cell, int antenna,
                        const balun_oran_section *section) {
  balun_iq_format format = section->format;
  uint32_t *entries = first_entry(unpacker, cell, antenna, section->symbol, section);
  if (!entries || format.width < 1 || format.width > 16 ||
      count_entries(entries, section, ENTRY_WIDTH_MASK))
    return false;

  page *p = &unpacker->pages[section->symbol];
  p->missing -= count_entries(entries, section, ENTRY_EXPECTED);
  p->moved = false;

  uint32_t prb_bytes = (uint32_t)balun_iq_prb_bytes(format);
  uint32_t first = (uint32_t)p->used_bytes << ENTRY_OFFSET_SHIFT | (uint32_t)format.width |
                   (format.compression == BALUN_BLOCK_FLOAT ? ENTRY_HAS_EXPONENT : 0);
  mark_entries(entries, section, first, prb_bytes << ENTRY_OFFSET_SHIFT);

  size_t size_bytes = (size_t)section->n_prb * prb_bytes;
  memcpy((uint8_t *)p->entries + p->used_bytes, section->iq, size_bytes);
  p->used_bytes += size_bytes;
  return true;
}

int balun_unpacker_missing(const balun_unpacker *unpacker) {
  int missing = 0;
  for (int symbol = 0; symbol < BALUN_ORAN_SYMBOLS; symbol++)
    missing += unpacker->pages[symbol].missing;
  return missing;
}

// ---- Running

// Neighbours go in one copy, with the room between them.
static balun_status move_pages(balun_unpacker *u, bool only_whole, balun_error *err) {
  const page *end = u->pages + BALUN_ORAN_SYMBOLS;
  for (page *p = u->pages; u->device_pages && p < end; p++) {
    const uint8_t *from = (uint8_t *)p->entries, *to = from;
    for (; p < end && !p->moved && !(only_whole && p->missing); p++) {
      to = (uint8_t *)p->entries + p->used_bytes;
      p->moved = true;
    }

    if (to > from)
      BALUN_TRY(balun_context_write(u->context, u->device_pages + (from - u->host_pages), from,
                                    (size_t)(to - from), err));
  }
  return BALUN_OK;
}

// Threads queue for the driver, so whole pages wait for each other, until only one is to come.
static bool is_time_to_move(const balun_unpacker *u) {
  int n_waiting = 0, n_to_come = 0;
  for (const page *p = u->pages; p < u->pages + BALUN_ORAN_SYMBOLS; p++) {
    n_waiting += !p->moved && !p->missing;
    n_to_come += p->missing > 0;
  }
  return n_waiting >= PAGES_IN_A_COPY || n_to_come == 1;
}

static uint32_t name_page(const balun_unpacker *u, page *p) {
  uint32_t units = (uint32_t)balun_ceil_div((int64_t)p->used_bytes, LOG_UNIT_BYTES);
  p->moved = p->is_logged = true;
  return units << LOG_UNITS_SHIFT | (uint32_t)(p - u->pages);
}

// The page that completes the slot is left for the last word, which spares the kernel a trip.
static void log_whole_pages(balun_unpacker *u) {
  if (!balun_unpacker_missing(u))
    return;
  for (page *p = u->pages; p < u->pages + BALUN_ORAN_SYMBOLS; p++)
    if (!p->is_logged && !p->missing)
      append_to_log(u, name_page(u, p));
}

// If the kernel may be giving up, all its work-groups must.
static void end_log(balun_unpacker *u) {
  if (u->armed_ns && balun_now_ns() - u->armed_ns > FOLLOWER_PATIENCE_NS / 2) {
    append_to_log(u, LOG_GIVE_UP);
    return;
  }

  uint32_t word = 0;
  for (page *p = u->pages; p < u->pages + BALUN_ORAN_SYMBOLS; p++) {
    if (p->moved)
      continue;
    if (word)
      append_to_log(u, word);
    word = name_page(u, p);
  }
  append_to_log(u, word | LOG_LAST);
}

static balun_status launch(const balun_unpacker *u, void *grid, bool *erased, balun_error *err) {
  size_t erased_bytes = (size_t)u->shape.cells * BALUN_ORAN_SYMBOLS * (size_t)u->shape.n_prb;
  BALUN_TRY(
      balun_context_bind_output(u->context, 0, grid, balun_fronthaul_grid_bytes(&u->shape), err));
  BALUN_TRY(balun_context_bind_output(u->context, 1, erased, erased_bytes, err));
  return balun_context_run(u->context, err);
}

balun_status balun_unpacker_flush(balun_unpacker *unpacker, balun_error *err) {
  if (unpacker->log && !unpacker->is_over)
    log_whole_pages(unpacker);
  return is_time_to_move(unpacker) ? move_pages(unpacker, true, err) : BALUN_OK;
}

balun_status balun_unpacker_arm(balun_unpacker *unpacker, void *grid, bool *erased,
                                balun_error *err) {
  if (!unpacker->log || unpacker->armed_ns || unpacker->is_over)
    return balun_fail(err, BALUN_INVALID, "only an early unpacker can be armed, once in a slot");

  int64_t now_ns = balun_now_ns();
  BALUN_TRY(launch(unpacker, grid, erased, err));
  unpacker->armed_ns = now_ns;
  return BALUN_OK;
}

balun_status balun_unpacker_run(balun_unpacker *unpacker, void *grid, bool *erased,
                                balun_error *err) {
  if (unpacker->is_over)
    return balun_fail(err, BALUN_INVALID, "the unpacker has already run on this slot");
  if (unpacker->log)
    end_log(unpacker);

  bool is_launched = unpacker->armed_ns;
  unpacker->armed_ns = 0;
  unpacker->is_over = true;
  BALUN_TRY(move_pages(unpacker, false, err));
  return is_launched ? BALUN_OK : launch(unpacker, grid, erased, err);
}
