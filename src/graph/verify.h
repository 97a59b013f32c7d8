// The rules that a node obeys, for checking one that did not come from a builder.
#ifndef BALUN_GRAPH_VERIFY_H
#define BALUN_GRAPH_VERIFY_H

#include "graph/node.h"

bool balun_shapes_match(const balun_shape *a, const balun_shape *b);

// Whether `inner` is the loop `outer` or lies inside it. Everything lies inside 0.
bool balun_loop_is_within(const balun_graph *g, int inner, int outer);

// Whether the types, shapes, attributes and variables of `model` are what its op needs. Its
// operands are nodes of `g`, and attr.loop is 0 or one of g's loops.
bool balun_node_is_valid(const balun_graph *g, const balun_node *model);

#endif
