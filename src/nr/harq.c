// HARQ bookkeeping. A retransmission is combined only with soft bits that are surely of its own
// block; in any doubt it starts afresh. When buffers run out, the one longest unused is taken.
// Slots run in the order in which they are planned here, so a buffer can be reassigned at once.
#include "nr/harq.h"

#include <stdlib.h>

enum { NONE = -1, RNTI_SHIFT = 5, CELL_SHIFT = 21 };

balun_status balun_nr_harq_create(int n_buffers, balun_nr_harq_table *table, balun_error *err) {
  table->buffers = calloc(n_buffers + 1, sizeof *table->buffers);
  table->buckets = calloc(n_buffers + 1, sizeof *table->buckets);
  if (!table->buffers || !table->buckets)
    return balun_no_memory(err);

  table->n_buffers = n_buffers;
  table->first_free = NONE;
  for (int i = n_buffers - 1; i >= 0; i--) {
    table->buckets[i] = NONE;
    table->buffers[i] = (balun_nr_harq_buffer){.process = NONE, .next = table->first_free};
    table->first_free = i;
  }
  return BALUN_OK;
}

void balun_nr_harq_destroy(const balun_nr_harq_table *table) {
  free(table->buffers);
  free(table->buckets);
}

static int64_t process_of(const balun_nr_config *config) {
  return (int64_t)config->cell << CELL_SHIFT | config->n_rnti << RNTI_SHIFT | config->harq.process;
}

// The link that holds the process's buffer, or else the end of its bucket.
static int *link_to(const balun_nr_harq_table *table, int64_t process) {
  uint64_t hash = (uint64_t)process * 0x9e3779b97f4a7c15u >> 32;
  int *link = &table->buckets[hash % table->n_buffers];
  while (*link != NONE && table->buffers[*link].process != process)
    link = &table->buffers[*link].next;
  return link;
}

static void set_free(balun_nr_harq_table *table, int number) {
  balun_nr_harq_buffer *buffer = &table->buffers[number];
  *link_to(table, buffer->process) = buffer->next;
  *buffer = (balun_nr_harq_buffer){.process = NONE, .next = table->first_free};
  table->first_free = number;
  table->statistics.held--;
}

static int take_buffer(balun_nr_harq_table *table, uint64_t slot, int64_t process) {
  if (table->first_free == NONE) {
    int oldest = 0;
    for (int i = 1; i < table->n_buffers; i++)
      if (table->buffers[i].last_use < table->buffers[oldest].last_use)
        oldest = i;
    table->statistics.evicted++;
    if (table->buffers[oldest].last_use == slot)
      return NONE;
    set_free(table, oldest);
  }

  int number = table->first_free;
  table->first_free = table->buffers[number].next;
  table->buffers[number] = (balun_nr_harq_buffer){process, NONE, .last_use = slot};
  *link_to(table, process) = number;
  table->statistics.held++;
  return number;
}

static bool is_retransmission(const balun_nr_harq *harq, const balun_nr_harq_buffer *buffer) {
  if (harq->new_data != BALUN_NR_UNSET)
    return !harq->new_data;
  bool ndi_stayed =
      harq->ndi != BALUN_NR_UNSET && buffer->transmissions && harq->ndi == buffer->ndi;
  return harq->rv != 0 || ndi_stayed;
}

// The base graph is that of the first transmission (TS 38.212 6.2.2), which the buffer knows.
static void use_buffer(balun_nr_harq_table *table, const balun_nr_config *config,
                       const balun_nr_grant *grant, balun_nr_keeping *keeping) {
  balun_nr_harq_buffer *buffer = &table->buffers[keeping->buffer];
  bool again = is_retransmission(&config->harq, buffer);
  bool same_block = buffer->transmissions && buffer->ndi == config->harq.ndi &&
                    buffer->segmentation.payload_bits == grant->tb_size &&
                    buffer->tb_size_lbrm == grant->tb_size_lbrm;

  if (again && same_block) {
    keeping->transmissions = buffer->transmissions + 1;
    keeping->segmentation = buffer->segmentation;
    table->statistics.combined++;
  } else {
    table->statistics.missed += again;
  }

  buffer->transmissions = keeping->transmissions;
  buffer->segmentation = keeping->segmentation;
  buffer->ndi = config->harq.ndi;
  buffer->tb_size_lbrm = grant->tb_size_lbrm;
}

void balun_nr_harq_assign(balun_nr_harq_table *table, uint64_t slot, int count,
                          const balun_nr_config *configs, const balun_nr_grant *grants,
                          balun_nr_keeping *keepings) {
  // Those that have a buffer claim it first, so that no newcomer of this slot takes it.
  for (int i = 0; i < count; i++) {
    if (configs[i].harq.process != BALUN_NR_UNSET)
      keepings[i].buffer = *link_to(table, process_of(&configs[i]));
    if (keepings[i].buffer != NONE)
      table->buffers[keepings[i].buffer].last_use = slot;
  }

  for (int i = 0; i < count; i++) {
    if (configs[i].harq.process != BALUN_NR_UNSET && keepings[i].buffer == NONE)
      keepings[i].buffer = take_buffer(table, slot, process_of(&configs[i]));
    if (keepings[i].buffer != NONE)
      use_buffer(table, &configs[i], &grants[i], &keepings[i]);
  }
}

void balun_nr_harq_release(balun_nr_harq_table *table, uint64_t slot, int buffer) {
  if (buffer != NONE && table->buffers[buffer].last_use == slot)
    set_free(table, buffer);
}

void balun_nr_harq_drop(balun_nr_harq_table *table, int buffer) {
  if (table->buffers[buffer].process != NONE)
    set_free(table, buffer);
}

void balun_nr_harq_forget(balun_nr_harq_table *table, int cell, int n_rnti) {
  for (int i = 0; i < table->n_buffers; i++) {
    int64_t process = table->buffers[i].process;
    int its_cell = (int)(process >> CELL_SHIFT), its_rnti = (int)(process >> RNTI_SHIFT & 0xffff);
    if (process != NONE && balun_nr_or(cell, its_cell) == its_cell &&
        balun_nr_or(n_rnti, its_rnti) == its_rnti)
      set_free(table, i);
  }
}
