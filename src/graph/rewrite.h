// Copying nodes with replacements, which is how an immutable graph is changed.
#ifndef BALUN_GRAPH_REWRITE_H
#define BALUN_GRAPH_REWRITE_H

#include "graph/node.h"

// Returns what stands for `x`, in the same type and shape, or NULL to keep it. The operands of `x`
// are already replaced, and it has been simplified again if any of them changed. Nodes made here
// take the origin of the one they replace, and are not visited themselves.
typedef const balun_node *balun_rewriter(balun_graph *g, const balun_node *x, void *user);

// Visits every node that the roots depend on, operands first, and replaces the roots. Nodes with
// ids below `first` are left as they are, so the cost is that of the newer ones.
void balun_rewrite(balun_graph *g, int first, int n_roots, const balun_node **roots,
                   balun_rewriter *replace, void *user);

// Rewrites everything that the outputs depend on.
void balun_rewrite_outputs(balun_graph *g, balun_rewriter *replace, void *user);

// Returns a flag for each id from `first` up, at id - first: whether a root depends on that node.
bool *balun_reachable(balun_graph *g, int first, int n_roots, const balun_node *const *roots);

#endif
