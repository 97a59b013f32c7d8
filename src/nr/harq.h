// Which HARQ process has its soft bits in which buffer. The soft bits themselves are on the device.
#ifndef BALUN_NR_HARQ_H
#define BALUN_NR_HARQ_H

#include "nr/chain.h"

typedef struct balun_nr_harq_buffer {
  int64_t process;   // cell, RNTI and HARQ id as one number; -1 while it is free
  int next;          // in its bucket, or among the free ones; -1 after the last
  uint64_t last_use; // the number of a slot

  // Of the block that it holds, if it has had any transmissions.
  int transmissions, ndi, tb_size_lbrm;
  balun_nr_segmentation segmentation;
} balun_nr_harq_buffer;

typedef struct balun_nr_harq_table {
  int n_buffers, first_free;
  balun_nr_harq_buffer *buffers;
  int *buckets; // as many
  balun_nr_harq_statistics statistics;
} balun_nr_harq_table;

balun_status balun_nr_harq_create(int n_buffers, balun_nr_harq_table *table, balun_error *err);
void balun_nr_harq_destroy(const balun_nr_harq_table *table);

// Gives the blocks of slot number `slot` their buffers. `keepings` come in as if nothing were kept.
void balun_nr_harq_assign(balun_nr_harq_table *table, uint64_t slot, int count,
                          const balun_nr_config *configs, const balun_nr_grant *grants,
                          balun_nr_keeping *keepings);
// Frees a buffer, unless a slot after `slot` has a use for it.
void balun_nr_harq_release(balun_nr_harq_table *table, uint64_t slot, int buffer);
// The same whichever slot used it last.
void balun_nr_harq_drop(balun_nr_harq_table *table, int buffer);
void balun_nr_harq_forget(balun_nr_harq_table *table, int cell, int n_rnti);

#endif
