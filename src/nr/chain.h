// What receivers and transmitters have in common: an engine with its bounds, how both are saved,
// the plan of the outer part, and memory with a twin on the host.
#ifndef BALUN_NR_CHAIN_H
#define BALUN_NR_CHAIN_H

#include "balun/nr_slot.h"
#include "nr/config.h"

typedef struct balun_nr_chain {
  balun_nr_bounds bounds;
  balun_nr_coding_bounds coding;
  int buffer_blocks;   // code blocks in one HARQ buffer
  int64_t coding_at;   // where the outer part's plan starts, after the inner part's
  int64_t plan_length; // of both

  balun_engine *engine;
  const balun_engine_info *info;
} balun_nr_chain;

// Checks the bounds and works out the sizes. `keeps_harq` is false for a transmitter.
balun_status balun_nr_chain_measure(const balun_nr_bounds *bounds, bool keeps_harq,
                                    balun_nr_chain *chain, balun_error *err);

typedef balun_status balun_nr_graph_builder(balun_graph *g, const balun_nr_chain *chain,
                                            const balun_nr_inner *inner, balun_error *err);
balun_status balun_nr_chain_compile(balun_nr_chain *chain, balun_nr_graph_builder *build,
                                    const balun_nr_inner *inner, balun_device *device,
                                    balun_error *err);

balun_shape balun_nr_grid_shape(const balun_nr_bounds *bounds);
// Declares the input "plan", and gives the inner part's share of it too.
balun_tensor *balun_nr_plan_input(balun_graph *g, const balun_nr_chain *chain,
                                  balun_tensor **inner_plan);

// The row of a transport block in the engine's results.
static inline int balun_nr_row(const balun_nr_chain *chain, const balun_nr_config *config,
                               const balun_nr_grant *grant) {
  return config->cell * chain->bounds.ues + grant->ue;
}

// ---- Plans

// Where a receiver keeps a block's soft bits, and what they were coded with.
typedef struct balun_nr_keeping {
  int buffer; // or -1
  int transmissions;
  balun_nr_segmentation segmentation;
  bool is_stale; // the slot that was to begin the block has gone, so the buffer must be wiped
} balun_nr_keeping;

// Fills both parts of a plan, with nothing kept. If there are `keepings`, it sets them so.
balun_status balun_nr_chain_plan(const balun_nr_chain *chain, int count,
                                 const balun_nr_config *configs, balun_nr_grant *grants,
                                 balun_nr_keeping *keepings, int32_t *plan, balun_error *err);
// Fills the outer part again, as `keepings` now say.
balun_status balun_nr_chain_replan(const balun_nr_chain *chain, int count,
                                   const balun_nr_config *configs, const balun_nr_grant *grants,
                                   const balun_nr_keeping *keepings, int32_t *plan,
                                   balun_error *err);
// Refuses a transport block that does not split into code blocks, or that one cell has no room for.
balun_status balun_nr_check_block_size(const balun_nr_bounds *bounds, const balun_nr_config *config,
                                       const balun_nr_grant *grant, balun_error *err);

// ---- Files (file.c). `kind` is "receiver" or "transmitter".

balun_status balun_nr_chain_save(const balun_nr_chain *chain, const char *kind, int n_weights,
                                 const balun_nr_weights *weights, const char *path,
                                 balun_error *err);
// Gives the weights' bytes one after another, to be freed. Free the engine even if this fails.
balun_status balun_nr_chain_load(const char *path, const char *kind, balun_device *device,
                                 balun_nr_chain *chain, balun_nr_weights *weights,
                                 balun_error *err);

// ---- Device memory and its pinned twin (mirror.c). On a CPU they are one, and start as zeros.

typedef struct balun_nr_mirror {
  char *host, *device;
  size_t size_bytes;
} balun_nr_mirror;

balun_status balun_nr_mirror_create(balun_device *device, size_t size_bytes, balun_nr_mirror *out,
                                    balun_error *err);
void balun_nr_mirror_destroy(balun_device *device, const balun_nr_mirror *mirror);
// These copy the first `size_bytes`, in the context's order.
balun_status balun_nr_mirror_send(balun_context *context, const balun_nr_mirror *mirror,
                                  size_t size_bytes, balun_error *err);
balun_status balun_nr_mirror_fetch(balun_context *context, const balun_nr_mirror *mirror,
                                   size_t size_bytes, balun_error *err);

// Several ports can lie in one mirror, each at such an offset, and then take one copy.
static inline size_t balun_nr_aligned(size_t offset) {
  return (offset + 255) / 256 * 256;
}

#endif
