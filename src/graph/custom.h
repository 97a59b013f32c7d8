// Custom ops in the core graph.
//
// A CUSTOM node has no value itself. Its operands are a constant of bytes that describes it, its
// attr.number real operands, and perhaps a fallback for each result. So it is interned and saved
// like any other node. CUSTOM_RESULT is result attr.number of one.
#ifndef BALUN_GRAPH_CUSTOM_H
#define BALUN_GRAPH_CUSTOM_H

#include "graph/node.h"
#include "graph/tape.h"

enum { BALUN_MAX_CUSTOM_ARGUMENTS = 64 };

// The scheduler makes custom ops of its own, and says more of them in attr.variant.
enum {
  BALUN_CUSTOM_BUILT_IN = 1, // its `cuda` source is a kernel's body, in the words of the preludes
  BALUN_CUSTOM_IN_PLACE = 2, // its result is its last operand, which nothing else reads, changed
};

typedef struct balun_custom_parts {
  balun_custom_op op;
  const balun_node *const *operands, *const *fallbacks; // the latter may be NULL
} balun_custom_parts;

// Trusts the counts of operands and results, and throws if anything else is wrong.
const balun_node *balun_node_custom(balun_graph *g, const balun_custom_parts *parts);
const balun_node *balun_node_custom_result(balun_graph *g, const balun_node *custom, int number);

// Throws unless the node is a whole custom op that fits its operands.
balun_custom_parts balun_custom_parts_of(balun_arena *arena, const balun_node *custom);
// The op's name and results, without its tape, which may take milliseconds to read.
balun_custom_op balun_custom_outline(balun_arena *arena, const balun_node *custom);

// The type and shape of the buffer that a step of the op's tape declares.
balun_custom_result balun_custom_argument(const balun_custom_parts *parts,
                                          const balun_tape_step *step);

static inline int balun_custom_argument_number(const balun_custom_parts *parts,
                                               const balun_tape_step *step) {
  return (int)step->number + (step->kind == BALUN_TAPE_RESULT ? parts->op.n_operands : 0);
}

#endif
