// Joining tensors along an axis.
//
// In general the result chooses among shifted views of the pieces. When the pieces are all cut
// from one tensor in the same way, as in a roll or a stack of slices, it is a single view.
#include "graph/ops/builder.h"

enum {
  FEW_PIECES = 16, // are told apart by comparing the position with the start of each
};

typedef struct piece {
  const balun_node *node;
  int64_t start, length;
} piece;

typedef struct joint {
  balun_graph *g;
  balun_shape shape;
  int axis;
  const balun_index *position; // along the axis
  int count;
  piece *pieces; // none is empty
  bool even;     // all have one length
} joint;

static const balun_index *position_from(const joint *j, int64_t start) {
  return balun_index_shift(j->position, -start);
}

static const balun_index *reached(const joint *j, int k) {
  return balun_index_nonnegative(position_from(j, j->pieces[k].start));
}

// ---- A choice among the pieces

static const balun_node *shifted_piece(const joint *j, int k) {
  const balun_index *map[BALUN_MAX_RANK];
  balun_axis_variables(j->g, &j->shape, map);
  map[j->axis] = position_from(j, j->pieces[k].start);
  return balun_node_view(j->g, j->pieces[k].node, &j->shape, map);
}

static const balun_node *choose_evenly(const joint *j) {
  const balun_node **options = BALUN_NEW(&j->g->arena, const balun_node *, (size_t)j->count);
  for (int k = 0; k < j->count; k++)
    options[k] = shifted_piece(j, k);
  return balun_node_choose(j->g, balun_index_div(j->position, j->pieces[0].length), j->count,
                           options);
}

// A long list becomes a tree of choices, so that no index grows with it.
static const balun_node *choose_among(const joint *j, int first, int end) {
  if (end - first == 1)
    return shifted_piece(j, first);

  int run = (int)balun_ceil_div(end - first, FEW_PIECES), count = 0;
  const balun_node *options[FEW_PIECES];
  const balun_index *which = balun_index_constant(&j->g->pool, 0);
  for (int k = first; k < end; k += run) {
    options[count++] = choose_among(j, k, (int)balun_min(k + run, end));
    if (k > first)
      which = balun_index_add(which, reached(j, k));
  }
  return balun_node_choose(j->g, which, count, options);
}

// ---- One view of the tensor that all pieces are cut from

static bool is_plain_view(const balun_node *x) {
  return x->op == BALUN_OP_VIEW && x->n_in == 1;
}

static const balun_node *source_of(const joint *j, int k) {
  const balun_node *x = j->pieces[k].node;
  return is_plain_view(x) ? x->in[0] : x;
}

// Where piece k reads axis `d` of the source, in the piece's own variables.
static const balun_index *read_at(const joint *j, int k, int d) {
  const balun_node *x = j->pieces[k].node;
  return is_plain_view(x) ? x->map[d] : balun_index_variable(&j->g->pool, d, x->shape.dims[d]);
}

static const balun_index *with_position(const joint *j, const balun_index *x,
                                        const balun_index *position) {
  const balun_index *values[BALUN_MAX_RANK] = {0};
  values[j->axis] = position;
  return balun_index_substitute(x, values);
}

// For even pieces that read at constant offsets from the first: a progression, or else a table.
static const balun_index *repeated_index(const joint *j, int d) {
  const balun_index *first = read_at(j, 0, d);
  int32_t *offsets = BALUN_NEW(&j->g->arena, int32_t, (size_t)j->count);
  bool is_progression = true;
  for (int k = 1; k < j->count; k++) {
    const balun_index *offset = balun_index_sub(read_at(j, k, d), first);
    if (!balun_index_is_constant(offset) || offset->low < INT32_MIN || offset->low > INT32_MAX)
      return NULL;
    offsets[k] = (int32_t)offset->constant;
    is_progression &= offsets[k] == (int64_t)k * offsets[1];
  }
  if (!is_progression && j->count <= FEW_PIECES / 4)
    return NULL;

  int64_t length = j->pieces[0].length;
  const balun_index *which = balun_index_div(j->position, length);
  return balun_index_add(with_position(j, first, balun_index_mod(j->position, length)),
                         is_progression ? balun_index_scale(which, offsets[1])
                                        : balun_index_lookup(which, j->count, offsets));
}

// The longest piece's index, continued along the whole axis, with a constant jump at each seam.
static const balun_index *stepped_index(const joint *j, int d) {
  int longest = 0;
  for (int k = 1; k < j->count; k++)
    if (j->pieces[k].length > j->pieces[longest].length)
      longest = k;
  const balun_index *line =
      with_position(j, read_at(j, longest, d), position_from(j, j->pieces[longest].start));

  const balun_index *index = line;
  int64_t previous = 0;
  for (int k = 0; k < j->count; k++) {
    const piece *p = &j->pieces[k];
    const balun_index *own = with_position(j, read_at(j, k, d), position_from(j, p->start));
    const balun_index *offset = balun_index_sub(own, line);
    if (p->length == 1)
      offset = with_position(j, offset, balun_index_constant(&j->g->pool, p->start));
    if (!balun_index_is_constant(offset))
      return NULL;
    index = balun_index_add_scaled(index, reached(j, k), offset->constant - previous);
    previous = offset->constant;
  }
  return index;
}

static const balun_node *single_view(const joint *j) {
  const balun_node *source = source_of(j, 0);
  for (int k = 1; k < j->count; k++)
    if (source_of(j, k) != source)
      return NULL;

  const balun_index *map[BALUN_MAX_RANK] = {0};
  for (int d = 0; d < source->shape.rank; d++) {
    if (j->even)
      map[d] = repeated_index(j, d);
    if (!map[d] && j->count <= FEW_PIECES)
      map[d] = stepped_index(j, d);
    if (!map[d])
      return NULL;
  }
  return balun_node_view(j->g, source, &j->shape, map);
}

static const balun_node *join(joint *j, balun_dtype dtype) {
  if (balun_is_empty(&j->shape))
    return balun_zeros(j->g, dtype, &j->shape);
  if (j->count == 1)
    return j->pieces[0].node;

  j->position = balun_index_variable(&j->g->pool, j->axis, j->shape.dims[j->axis]);
  j->even = true;
  for (int k = 1; k < j->count; k++)
    j->even &= j->pieces[k].length == j->pieces[0].length;

  const balun_node *view = single_view(j);
  return view ? view : j->even ? choose_evenly(j) : choose_among(j, 0, j->count);
}

static void check_fit(balun_graph *g, const char *op, const balun_tensor *first,
                      const balun_tensor *x, int axis) {
  balun_shape shape = balun_operand(g, op, x)->shape;
  balun_check_one_type(g, op, first, x);
  shape.dims[axis] = first->node->shape.dims[axis];
  if (!balun_shapes_match(&shape, &first->node->shape))
    balun_invalid(g, op, "got %s and %s, which may differ only along axis %d",
                  balun_tensor_text(g, first), balun_tensor_text(g, x), axis);
}

balun_tensor *balun_concatenate(balun_graph *g, int count, balun_tensor *const *pieces, int axis) {
  BALUN_BUILDER(g, NULL);
  const char *op = "concatenate";
  if (count < 1)
    balun_invalid(g, op, "got %d pieces, need at least 1", count);
  BALUN_CHECK_GIVEN(g, op, pieces);
  joint j = {.g = g, .shape = balun_operand(g, op, pieces[0])->shape, .axis = axis};
  balun_check_axis(g, op, pieces[0], axis);

  j.pieces = BALUN_NEW(&g->arena, piece, (size_t)count);
  const balun_index *lengths[BALUN_MAX_RANK] = {0};
  int64_t total = 0;
  for (int k = 0; k < count; k++) {
    const balun_tensor *x = pieces[k];
    check_fit(g, op, pieces[0], x, axis);
    for (int d = 0; d < j.shape.rank; d++)
      if (d != axis)
        lengths[d] = balun_shared_length(g, op, lengths[d], x->lengths[d]);

    // Only the last piece can end early without moving another.
    if (k < count - 1)
      balun_check_static(g, op, x, axis);
    else if (x->lengths[axis])
      lengths[axis] = balun_index_shift(x->lengths[axis], total);

    int64_t length = x->node->shape.dims[axis];
    if (length)
      j.pieces[j.count++] = (piece){x->node, total, length};
    total += length;
  }
  j.shape.dims[axis] = total;
  balun_check_shape(g, op, &j.shape);
  return balun_tensor_of(g, join(&j, pieces[0]->node->dtype), lengths);
}
