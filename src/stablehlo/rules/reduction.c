// Rules for reductions and windows.
//
// A region that is one combiner for each input becomes the graph's own reduction, and so do two
// idioms of JAX: argmax as a reduction of values and positions, and cumsum as a window as long as
// its axis. Any other region is applied to whole tensors, pairing neighbours until one is left.
#include "stablehlo/lower.h"

enum { MAX_GENERAL_WINDOW = 256, MAX_SHORT_WINDOW = 16 };

// Operands are the inputs and then their initial values. The inputs take the results' types.
static balun_tensor **prepare_inputs(balun_site *s) {
  if (!s->n_out || s->n_in != 2 * s->n_out)
    balun_site_invalid(s, "it needs one input and one initial value for each result");
  balun_tensor **initial = s->in + s->n_out;
  for (int i = 0; i < s->n_out; i++) {
    if (balun_rank(initial[i]) || !balun_has_shape(s->in[i], balun_tensor_shape(s->in[0])))
      balun_site_invalid(s, "its inputs must have one shape, and its initial values be scalars");
    s->in[i] = balun_convert(s->g, s->in[i], balun_site_dtype(s, i));
    initial[i] = balun_convert(s->g, initial[i], balun_site_dtype(s, i));
  }
  return initial;
}

// Returns NULL unless every result has a combiner of its own.
static balun_function *find_combiners(const balun_site *s) {
  balun_function *combiners = BALUN_NEW(s->arena, balun_function, s->n_out);
  for (int i = 0; i < s->n_out; i++)
    if (!balun_region_combiner(s, i, s->n_out, &combiners[i]))
      return NULL;
  return combiners;
}

static bool same_constant(const balun_tensor *x, const balun_tensor *y) {
  balun_element a, b;
  return balun_node_is_fill(x->node, &a) && balun_node_is_fill(y->node, &b) && a.re == b.re &&
         a.im == b.im && a.integer == b.integer;
}

static bool is_identity(balun_graph *g, balun_function combiner, const balun_tensor *x) {
  return same_constant(x, balun_identity(g, combiner, balun_tensor_dtype(x)));
}

static balun_tensor *starting_from(balun_graph *g, balun_function combiner, balun_tensor *initial,
                                   balun_tensor *x) {
  return is_identity(g, combiner, initial) ? x : balun_binary(g, combiner, initial, x);
}

// Applies the region to a pair of tensors for each result. Those on the left may be scalars.
static balun_tensor **combine(const balun_site *s, balun_tensor **left, balun_tensor **right) {
  balun_tensor **arguments = BALUN_NEW(s->arena, balun_tensor *, s->n_in);
  for (int i = 0; i < s->n_out; i++) {
    arguments[i] = balun_filled(s->g, left[i], balun_tensor_shape(right[0]));
    arguments[s->n_out + i] = right[i];
  }
  return balun_lower_pointwise(s, 0, (balun_tensors){s->n_in, arguments}, s->n_out);
}

static balun_tensor **slice_all(const balun_site *s, balun_tensor **xs, int axis, int64_t start,
                                int64_t limit, int64_t stride) {
  balun_tensor **slices = BALUN_NEW(s->arena, balun_tensor *, s->n_out);
  for (int i = 0; i < s->n_out; i++)
    slices[i] = balun_slice_axis(s->g, xs[i], axis, start, limit, stride);
  return slices;
}

// ---- reduce

static bool is_arg_region(const balun_site *s, const char *better) {
  const char *wins = balun_format(s->arena, "or(%s(0,2),NE(0,0))", better);
  return balun_region_matches(s, 0, balun_format(s->arena, "select(%s,0,2)", wins)) &&
         balun_region_matches(
             s, 1, balun_format(s->arena, "select(or(%s,and(EQ(0,2),LT(1,3))),1,3)", wins));
}

static bool counts_up(balun_graph *g, const balun_tensor *x, int axis) {
  const balun_shape *shape = balun_tensor_shape(x);
  const balun_index *index =
      balun_tensor_is(x, BALUN_INTEGERS) ? balun_node_as_index(g, x->node) : NULL;
  return shape->dims[axis] > 0 && index == balun_index_variable(&g->pool, axis, shape->dims[axis]);
}

static bool lower_arg_reduce(balun_site *s, const balun_axes *axes) {
  if (s->n_out != 2 || axes->count != 1)
    return false;
  bool is_max = is_arg_region(s, "GT");
  if (!is_max && !is_arg_region(s, "LT"))
    return false;

  balun_graph *g = s->g;
  balun_function combiner = is_max ? BALUN_MAXIMUM : BALUN_MINIMUM;
  balun_tensor *x = s->in[0], *positions = s->in[1];
  int axis = axes->axes[0];
  if (!counts_up(g, positions, axis) || !balun_tensor_is(x, BALUN_ORDERED) ||
      !is_identity(g, combiner, s->in[2]) || !is_identity(g, BALUN_ADD, s->in[3]))
    return false;

  s->out[0] = balun_reduce(g, combiner, x, *axes);
  s->out[1] =
      balun_convert(g, balun_arg_reduce(g, combiner, x, axis), balun_tensor_dtype(positions));
  return true;
}

// Keeps the elements' order, so the region need not commute. An odd one out waits in `tails`.
static void reduce_by_halves(balun_site *s, const balun_axes *axes, balun_tensor **initial) {
  for (int k = 0; k < axes->count; k++)
    if (s->in[0]->lengths[axes->axes[k]])
      balun_site_refuse(s, "reducing a bounded axis by a function that is not one operation");

  balun_tensor **xs = BALUN_NEW(s->arena, balun_tensor *, s->n_out), **tails = NULL;
  for (int i = 0; i < s->n_out; i++)
    xs[i] = balun_merge_axes(s, s->in[i], axes);
  balun_shape shape = *balun_tensor_shape(xs[0]);

  for (int64_t n = shape.dims[0]; n > 0; n /= 2) {
    if (n % 2) {
      balun_tensor **last = slice_all(s, xs, 0, n - 1, n, 1);
      tails = tails ? combine(s, last, tails) : last;
    }
    if (n > 1)
      xs = combine(s, slice_all(s, xs, 0, 0, n - 1, 2), slice_all(s, xs, 0, 1, n, 2));
  }

  shape.rank--;
  for (int k = 0; k < shape.rank; k++)
    shape.dims[k] = shape.dims[k + 1];
  balun_tensor **totals = tails ? combine(s, initial, tails) : NULL;
  for (int i = 0; i < s->n_out; i++)
    s->out[i] =
        totals ? balun_reshape(s->g, totals[i], shape) : balun_filled(s->g, initial[i], &shape);
}

static void lower_reduce(balun_site *s) {
  balun_tensor **initial = prepare_inputs(s);
  balun_axes axes = balun_axes_of(s, balun_site_attribute(s, "dimensions"), balun_rank(s->in[0]));
  const balun_function *combiners = find_combiners(s);
  if (combiners)
    for (int i = 0; i < s->n_out; i++)
      s->out[i] = starting_from(s->g, combiners[i], initial[i],
                                balun_reduce(s->g, combiners[i], s->in[i], axes));
  else if (!lower_arg_reduce(s, &axes))
    reduce_by_halves(s, &axes, initial);
}

// ---- reduce_window

// The axis along which each window reaches from one end to its own element, or -1.
static int cumulative_axis(const balun_shape *shape, const balun_window *windows) {
  int axis = -1;
  for (int k = 0; k < shape->rank; k++) {
    balun_window w = windows[k];
    bool is_dense = w.stride == 1 && w.base_dilation == 1 && w.window_dilation == 1;
    bool is_one_sided =
        balun_min(w.pad_low, w.pad_high) == 0 && w.pad_low + w.pad_high == w.size - 1;
    if (!is_dense || !is_one_sided || (w.size > 1 && (w.size != shape->dims[k] || axis >= 0)))
      return -1;
    if (w.size > 1)
      axis = k;
  }
  return axis;
}

// Pads and dilates x with `value`, and takes both out of the windows.
static balun_tensor *apply_padding(balun_graph *g, balun_tensor *x, balun_tensor *value,
                                   const balun_window *windows, balun_window *bare) {
  int64_t low[BALUN_MAX_RANK], high[BALUN_MAX_RANK], interior[BALUN_MAX_RANK];
  for (int k = 0; k < balun_rank(x); k++) {
    balun_window w = windows[k];
    low[k] = w.pad_low;
    high[k] = w.pad_high;
    interior[k] = w.base_dilation - 1;
    bare[k] = (balun_window){w.size, w.stride, 0, 0, 1, w.window_dilation};
  }
  return balun_pad(g, x, value, low, high, interior);
}

static balun_tensor *combine_windows(balun_graph *g, balun_function combiner, balun_tensor *x,
                                     balun_tensor *initial, const balun_window *windows) {
  if (!is_identity(g, combiner, initial)) {
    balun_window bare[BALUN_MAX_RANK];
    x = apply_padding(g, x, initial, windows, bare);
    return balun_binary(g, combiner, initial, balun_reduce_window(g, combiner, x, bare));
  }

  int axis = cumulative_axis(balun_tensor_shape(x), windows);
  if (axis < 0)
    return balun_reduce_window(g, combiner, x, windows);
  if (windows[axis].pad_low)
    return balun_cumulative(g, combiner, x, axis);
  return balun_reverse(g, balun_cumulative(g, combiner, balun_reverse(g, x, axis), axis), axis);
}

// Folds into `totals` one slice for each position in the window, from `axis` on.
static balun_tensor **fold_window(const balun_site *s, balun_tensor **totals, balun_tensor **xs,
                                  const balun_window *windows, int axis) {
  if (axis == balun_rank(xs[0]))
    return combine(s, totals, xs);

  balun_window w = windows[axis];
  int64_t extent = balun_tensor_shape(xs[0])->dims[axis];
  int64_t n_starts = balun_max(extent - (w.size - 1) * w.window_dilation, 0);
  for (int64_t j = 0; j < w.size; j++) {
    int64_t start = n_starts ? j * w.window_dilation : 0;
    balun_tensor **slices = slice_all(s, xs, axis, start, start + n_starts, w.stride);
    totals = fold_window(s, totals, slices, windows, axis + 1);
  }
  return totals;
}

static int64_t unrolled_elements(const balun_site *s, const balun_window *windows) {
  int64_t elements = 1;
  for (int k = 0; k < balun_rank(s->in[0]); k++)
    if ((elements *= windows[k].size) > MAX_GENERAL_WINDOW)
      balun_site_refuse(s, "a window of more than %d elements whose region is not one operation",
                        MAX_GENERAL_WINDOW);
  return elements;
}

// Doubles the reach of every element in each round.
static balun_tensor **accumulate_by_doubling(const balun_site *s, balun_tensor **initial, int axis,
                                             bool forward) {
  balun_tensor **totals = s->in;
  for (int64_t reach = 1; reach < balun_tensor_shape(s->in[0])->dims[axis]; reach *= 2) {
    int64_t low[BALUN_MAX_RANK] = {0}, high[BALUN_MAX_RANK] = {0};
    low[axis] = forward ? reach : -reach;
    high[axis] = -low[axis];
    balun_tensor **moved = BALUN_NEW(s->arena, balun_tensor *, s->n_out);
    for (int i = 0; i < s->n_out; i++)
      moved[i] = balun_pad(s->g, totals[i], initial[i], low, high, NULL);
    totals = forward ? combine(s, moved, totals) : combine(s, totals, moved);
  }
  return combine(s, initial, totals);
}

static bool is_short(const balun_site *s, const balun_window *windows) {
  int64_t elements = 1;
  for (int k = 0; k < balun_rank(s->in[0]) && elements <= MAX_SHORT_WINDOW; k++)
    elements *= windows[k].size;
  return elements <= MAX_SHORT_WINDOW;
}

static void lower_general_window(balun_site *s, balun_tensor **initial,
                                 const balun_window *windows) {
  balun_tensor **totals;
  int axis = cumulative_axis(balun_tensor_shape(s->in[0]), windows);
  if (axis >= 0 && !is_short(s, windows)) {
    totals = accumulate_by_doubling(s, initial, axis, windows[axis].pad_low);
  } else {
    unrolled_elements(s, windows);
    balun_window bare[BALUN_MAX_RANK];
    for (int i = 0; i < s->n_out; i++)
      s->in[i] = apply_padding(s->g, s->in[i], initial[i], windows, bare);
    totals = fold_window(s, initial, s->in, bare, 0);
  }
  for (int i = 0; i < s->n_out; i++)
    s->out[i] = totals[i];
}

static void read_windows(const balun_site *s, balun_window *windows) {
  int rank = balun_rank(s->in[0]);
  int64_t sizes[BALUN_MAX_RANK];
  balun_site_windows(s, rank, windows);
  balun_site_integers(s, "window_dimensions", rank, sizes);
  for (int k = 0; k < rank; k++)
    if ((windows[k].size = sizes[k]) < 1)
      balun_site_invalid(s, "window_dimensions must be positive");
}

// The graph's windows cannot order complex numbers, and they combine 16-bit floats in 32 bits. A
// long window is better for that, but a short one rounds after each step, as its region says.
static bool needs_region(const balun_site *s, const balun_function *combiners,
                         const balun_window *windows) {
  for (int i = 0; i < s->n_out; i++) {
    balun_dtype dtype = balun_tensor_dtype(s->in[i]);
    bool orders = combiners[i] == BALUN_MINIMUM || combiners[i] == BALUN_MAXIMUM;
    if (orders ? balun_dtype_is(dtype, BALUN_COMPLEXES)
               : (dtype == BALUN_F16 || dtype == BALUN_BF16) && is_short(s, windows))
      return true;
  }
  return false;
}

static void lower_reduce_window(balun_site *s) {
  balun_tensor **initial = prepare_inputs(s);
  balun_window windows[BALUN_MAX_RANK];
  read_windows(s, windows);

  const balun_function *combiners = find_combiners(s);
  if (combiners && !needs_region(s, combiners, windows))
    for (int i = 0; i < s->n_out; i++)
      s->out[i] = combine_windows(s->g, combiners[i], s->in[i], initial[i], windows);
  else
    lower_general_window(s, initial, windows);
}

// ---- select_and_scatter, the gradient of pooling. A member is a position within the window.

// One member of each of the windows, which have the shape `counts`, as a slice of the operand.
typedef struct lattice {
  int64_t before[BALUN_MAX_RANK], after[BALUN_MAX_RANK]; // negative where it reaches the padding
  int64_t between[BALUN_MAX_RANK];
} lattice;

static lattice lattice_of(const balun_site *s, const balun_window *windows, int64_t member) {
  const balun_shape *shape = balun_tensor_shape(s->in[0]), *counts = balun_tensor_shape(s->in[1]);
  lattice l = {0};
  for (int k = shape->rank - 1; k >= 0; k--) {
    l.before[k] = member % windows[k].size - windows[k].pad_low;
    l.between[k] = windows[k].stride - 1;
    l.after[k] = shape->dims[k] - l.before[k] - (counts->dims[k] - 1) * windows[k].stride - 1;
    member /= windows[k].size;
  }
  return l;
}

// Gives zero in the padding.
static balun_tensor *read_lattice(balun_graph *g, balun_tensor *x, lattice l) {
  int64_t strides[BALUN_MAX_RANK];
  for (int k = 0; k < BALUN_MAX_RANK; k++) {
    l.before[k] = -l.before[k];
    l.after[k] = -l.after[k];
    strides[k] = l.between[k] + 1;
  }
  x = balun_pad(g, x, balun_scalar(g, balun_tensor_dtype(x), 0), l.before, l.after, NULL);
  return balun_slice(g, x, NULL, NULL, strides);
}

static balun_tensor *write_lattice(balun_graph *g, balun_tensor *x, lattice l) {
  return balun_pad(g, x, balun_scalar(g, balun_tensor_dtype(x), 0), l.before, l.after, l.between);
}

static balun_tensor *apply_to_pair(const balun_site *s, int region, balun_tensor *x,
                                   balun_tensor *y) {
  return balun_lower_pointwise(s, region, (balun_tensors){2, (balun_tensor *[]){x, y}}, 1)[0];
}

// Each window's choice, or -1 if it holds only padding.
static balun_tensor *select_members(const balun_site *s, const balun_window *windows) {
  balun_graph *g = s->g;
  balun_tensor *x = s->in[0], *best = NULL, *chosen = balun_scalar(g, BALUN_I32, -1);
  balun_tensor *inside = balun_filled(g, balun_scalar(g, BALUN_BOOL, true), balun_tensor_shape(x));
  for (int64_t member = 0; member < unrolled_elements(s, windows); member++) {
    lattice l = lattice_of(s, windows, member);
    balun_tensor *value = read_lattice(g, x, l), *wins = read_lattice(g, inside, l);
    if (best) {
      balun_tensor *stays = balun_binary(g, BALUN_AND, apply_to_pair(s, 0, best, value),
                                         balun_with_number(g, BALUN_GREATER_EQUAL, chosen, 0));
      wins = balun_binary(g, BALUN_AND, wins, balun_unary(g, BALUN_NOT, stays));
    }
    best = best ? balun_select(g, wins, value, best) : value;
    chosen = balun_select(g, wins, balun_scalar(g, BALUN_I32, (double)member), chosen);
  }
  return chosen;
}

static void check_source(const balun_site *s, const balun_window *windows) {
  balun_shape counts = *balun_tensor_shape(s->in[0]);
  for (int k = 0; k < counts.rank; k++) {
    balun_window w = windows[k];
    int64_t room = counts.dims[k] + w.pad_low + w.pad_high - w.size;
    counts.dims[k] = room < 0 ? 0 : room / w.stride + 1;
  }
  if (!balun_has_shape(s->in[1], &counts) || balun_rank(s->in[2]))
    balun_site_invalid(s, "it needs a source element for each window, and a scalar initial value");
}

static void lower_select_and_scatter(balun_site *s) {
  balun_graph *g = s->g;
  balun_window windows[BALUN_MAX_RANK];
  read_windows(s, windows);
  check_source(s, windows);

  balun_dtype dtype = balun_site_dtype(s, 0);
  balun_tensor *source = balun_convert(g, s->in[1], dtype);
  s->out[0] = balun_filled(g, balun_convert(g, s->in[2], dtype), balun_tensor_shape(s->in[0]));
  if (!balun_node_elements(source->node))
    return;

  // The last member belongs to the earliest window.
  balun_tensor *chosen = select_members(s, windows);
  for (int64_t member = unrolled_elements(s, windows) - 1; member >= 0; member--) {
    lattice l = lattice_of(s, windows, member);
    balun_tensor *hit = balun_with_number(g, BALUN_EQUAL, chosen, (double)member);
    balun_tensor *sum = apply_to_pair(s, 1, s->out[0], write_lattice(g, source, l));
    s->out[0] = balun_select(g, write_lattice(g, hit, l), sum, s->out[0]);
  }
}

const balun_rule balun_reduction_rules[] = {
    {"stablehlo.reduce", BALUN_VARIADIC, BALUN_VARIADIC, lower_reduce, 0, false},
    {"stablehlo.reduce_window", BALUN_VARIADIC, BALUN_VARIADIC, lower_reduce_window, 0, false},
    {"stablehlo.select_and_scatter", 3, 1, lower_select_and_scatter, 0, false},
    {0},
};
