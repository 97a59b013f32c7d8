// Copies nodes with replacements. Ids are in dependency order, so one sweep down finds the nodes
// that matter and one sweep up rebuilds them, with no recursion however deep the graph is.
#include "graph/rewrite.h"

bool *balun_reachable(balun_graph *g, int first, int n_roots, const balun_node *const *roots) {
  bool *reached = BALUN_NEW(&g->arena, bool, g->nodes.count - first);
  for (int k = 0; k < n_roots; k++)
    if (roots[k]->id >= first)
      reached[roots[k]->id - first] = true;

  for (int id = g->nodes.count - 1; id >= first; id--) {
    const balun_node *x = g->nodes.items[id];
    for (int i = 0; reached[id - first] && i < x->n_in; i++)
      if (x->in[i]->id >= first)
        reached[x->in[i]->id - first] = true;
  }
  return reached;
}

typedef struct copies {
  int first;
  const balun_node **of; // by id - first
} copies;

static const balun_node *copy_of(const copies *c, const balun_node *x) {
  return x->id < c->first ? x : c->of[x->id - c->first];
}

static const balun_node *with_copied_operands(balun_graph *g, const copies *c,
                                              const balun_node *x) {
  bool changed = false;
  for (int i = 0; i < x->n_in; i++)
    changed |= copy_of(c, x->in[i]) != x->in[i];
  if (!changed)
    return x;

  const balun_node **in = BALUN_NEW(&g->arena, const balun_node *, x->n_in);
  for (int i = 0; i < x->n_in; i++)
    in[i] = copy_of(c, x->in[i]);
  balun_node model = *x;
  model.in = in;
  return balun_node_build(g, &model);
}

void balun_rewrite(balun_graph *g, int first, int n_roots, const balun_node **roots,
                   balun_rewriter *replace, void *user) {
  int end = g->nodes.count;
  const bool *reached = balun_reachable(g, first, n_roots, roots);
  copies c = {first, BALUN_NEW(&g->arena, const balun_node *, end - first)};

  const char *origin = g->origin;
  for (int id = first; id < end; id++) {
    if (!reached[id - first])
      continue;
    g->origin = g->nodes.items[id]->origin;
    const balun_node *x = with_copied_operands(g, &c, g->nodes.items[id]);
    const balun_node *replacement = replace(g, x, user);
    c.of[id - first] = replacement ? replacement : x;
  }
  g->origin = origin;

  for (int k = 0; k < n_roots; k++)
    roots[k] = copy_of(&c, roots[k]);
}

void balun_rewrite_outputs(balun_graph *g, balun_rewriter *replace, void *user) {
  const balun_node **roots = BALUN_NEW(&g->arena, const balun_node *, g->outputs.count);
  for (int k = 0; k < g->outputs.count; k++)
    roots[k] = g->outputs.items[k].tensor.node;
  balun_rewrite(g, 0, g->outputs.count, roots, replace, user);
  for (int k = 0; k < g->outputs.count; k++)
    g->outputs.items[k].tensor.node = roots[k];
}
