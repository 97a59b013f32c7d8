// The passes that finish a kernel, and what they share.
#ifndef BALUN_KERNEL_PASSES_H
#define BALUN_KERNEL_PASSES_H

#include "kernel/ir.h"

// Accesses of one kind in one block that differ only in what `part_of` leaves out of the index.
typedef struct balun_family {
  balun_instr_kind kind;
  const balun_buffer *buffer;
  const balun_index *base, *guard;
  balun_instrs members;
} balun_family;

// `base_of` gives the part of an access's index that its family shares, or NULL to pass over it.
// `merge` is called for each family of an ordered kernel, with its block current. It sets the
// members' replacements; a store that is replaced by itself is dropped.
void balun_merge_families(balun_kernel *k,
                          const balun_index *(*base_of)(balun_kernel *k, balun_instr *access),
                          void (*merge)(balun_kernel *k, const balun_family *family));

// For threads: neighbouring accesses of one lane become one of up to 16 bytes.
void balun_pack_accesses(balun_kernel *k);

// For vectors: the lanes' accesses become contiguous ones and permutations.
void balun_vectorize_accesses(balun_kernel *k);

// A vector to be made from others: lane l is lane from[l] % lanes of source from[l] / lanes, or
// anything if from[l] is negative.
typedef struct balun_route {
  int from[BALUN_MAX_VECTOR_LANES];
  balun_instr *value;
} balun_route;

// Fills in each route's value with a network of two-source permutations.
void balun_build_routes(balun_kernel *k, balun_instr *const *sources, int n_routes,
                        balun_route *routes);

#endif
