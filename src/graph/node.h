// The core graph: a few operations that all others are lowered onto.
//
// Nodes are immutable and interned, and every builder here simplifies what it is given, so it may
// return another kind of node than its name says. In a node's index expressions, variable k is the
// position along its own axis k. Shapes are static: a run-time length is a matter for the ports,
// and elements past it are unspecified. Builders trust their caller, and throw only on limits.
#ifndef BALUN_GRAPH_NODE_H
#define BALUN_GRAPH_NODE_H

#include "balun/graph.h"
#include "graph/index.h"
#include "graph/scalar.h"

typedef struct balun_node balun_node;

// Which of these an op uses is said at its builder; the others are zero.
typedef struct balun_attributes {
  int number;  // a port, a carry, a result, an axis, a count of axes or a count of carries
  int variant; // a combiner, a balun_fft_kind, or flags
  int loop;    // the symbol of a loop's step
  int steps;
} balun_attributes;

struct balun_node {
  balun_op op;
  balun_dtype dtype;
  balun_shape shape;
  balun_attributes attr;
  int n_in, n_map;
  const balun_node *const *in;
  const balun_index *const *map;
  const void *data; // of a CONSTANT

  // Not part of the node's identity:
  int id;             // above the ids of its operands
  int loop;           // the innermost loop whose steps change it, or 0
  const char *origin; // the source operation that first made it, or NULL
};

// What users hold: a node, and for each axis its run-time length in terms of size symbols, or NULL.
struct balun_tensor {
  const balun_node *node;
  const balun_index *lengths[BALUN_MAX_RANK];
};

typedef struct balun_graph_port {
  const char *name;
  balun_tensor tensor;
} balun_graph_port;

typedef struct balun_graph_size {
  const char *name;
  int64_t bound, least;
} balun_graph_size;

// Symbols below this are run-time sizes; from it up, each is the step of one loop.
enum { BALUN_FIRST_LOOP = BALUN_MAX_SIZES };

struct balun_graph {
  balun_arena arena;
  balun_index_pool pool;
  balun_table interned;
  BALUN_LIST(const balun_node *) nodes; // by id, dead ones too
  BALUN_LIST(balun_graph_port) inputs;
  BALUN_LIST(balun_graph_port) outputs;
  BALUN_LIST(balun_graph_size) sizes;
  BALUN_LIST(int) loop_parents; // the loop around loop BALUN_FIRST_LOOP + k, or 0
  const char *origin;
  int64_t folded_elements; // of all the constants that folding has made
  struct {
    int loop, depth; // the loop whose body is being built, or 0, and how many loops are open
    bool probing;    // what is built now only shows an outer loop's form, and is then dropped
  } tracing;
};

static inline int64_t balun_node_elements(const balun_node *x) {
  return balun_shape_elements(&x->shape);
}

// Fills position[k] with variable k, over the extent of axis k.
void balun_axis_variables(balun_graph *g, const balun_shape *shape, const balun_index **position);

// A bit for each axis that x may change along.
uint64_t balun_axes_that_matter(const balun_node *x);
// Builds an elementwise node or a choice only along the axes that it changes on, and broadcasts it,
// so that a node's size is always the work that it needs. Returns NULL if it changes on all.
const balun_node *balun_drop_idle_axes(balun_graph *g, const balun_node *model);

// Interns a node exactly as described. It copies `in`, `map` and `data`.
const balun_node *balun_node_intern(balun_graph *g, const balun_node *model);

// Builds what `model` describes through the simplifying builder of its op.
const balun_node *balun_node_build(balun_graph *g, const balun_node *model);

const balun_node *balun_node_input(balun_graph *g, int number, balun_dtype dtype,
                                   const balun_shape *shape);
const balun_node *balun_node_constant(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                      const void *data);
const balun_node *balun_node_fill(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                  balun_element value);
// Whether every element is the same constant, which then goes to `value`.
bool balun_node_is_fill(const balun_node *x, balun_element *value);

// Whether x is a constant, perhaps viewed or widened, and the position inside it. Else gives zero.
bool balun_known_element(const balun_node *x, const int64_t *position, balun_element *element);
// Whether x only makes a real number complex, or a float of 16 bits one of 32.
bool balun_only_widens(const balun_node *x);

// INDEX: each element is map[0] at its position, as a boolean or an integer type that can hold it.
const balun_node *balun_node_index(balun_graph *g, balun_dtype dtype, const balun_shape *shape,
                                   const balun_index *value);
// The index that gives an integer or boolean node's elements, if they are known without its inputs.
const balun_index *balun_node_as_index(balun_graph *g, const balun_node *x);
// An elementwise op on indices, if its result is one that fits `dtype`; else NULL.
const balun_index *balun_index_apply(balun_op op, balun_dtype dtype, const balun_index *const *in);

// VIEW: element i is x[map(i)], with one index for each axis of x. Where the map leaves x the
// element is unspecified, and reading it is safe; a CHOOSE above it decides what counts.
const balun_node *balun_node_view(balun_graph *g, const balun_node *x, const balun_shape *shape,
                                  const balun_index *const *map);

// A VIEW that also depends on data. Each selector has the result's shape and an integer type. In
// the map, variable rank + j is selector j's element, clamped to that variable's range.
const balun_node *balun_node_gather(balun_graph *g, const balun_node *x, const balun_shape *shape,
                                    const balun_index *const *map, int n_selectors,
                                    const balun_node *const *selectors);
// How many values selector j of a VIEW can take.
int64_t balun_selector_extent(const balun_node *view, int j);

// CHOOSE: element i is options[which(i)][i]. `which` is map[0], and stays below `count`.
const balun_node *balun_node_choose(balun_graph *g, const balun_index *which, int count,
                                    const balun_node *const *options);

// Elementwise ops. Operands have one shape, and types that the op table allows. A BITCAST keeps the
// element size. A complex number converts to a real one by its real part.
const balun_node *balun_node_unary(balun_graph *g, balun_op op, const balun_node *x);
const balun_node *balun_node_binary(balun_graph *g, balun_op op, const balun_node *x,
                                    const balun_node *y);
const balun_node *balun_node_select(balun_graph *g, const balun_node *condition,
                                    const balun_node *if_true, const balun_node *if_false);
const balun_node *balun_node_convert(balun_graph *g, const balun_node *x, balun_dtype dtype);
const balun_node *balun_node_bitcast(balun_graph *g, const balun_node *x, balun_dtype dtype);

// REDUCE: combines the last attr.number axes by the op attr.variant, in any order. Contractions,
// convolutions and windows are reductions of views. 16-bit floats are combined in 32 bits.
const balun_node *balun_node_reduce(balun_graph *g, balun_op combiner, const balun_node *x,
                                    int n_axes);

// CUMULATIVE: along the last axis, element i combines elements 0 to i by the op attr.variant.
const balun_node *balun_node_cumulative(balun_graph *g, balun_op combiner, const balun_node *x);

// FFT: of kind attr.variant and length attr.number along the last axis, in 32 or 64 bits.
// Inverses divide by the length. IRFFT ignores the imaginary parts at 0 and at half the length.
const balun_node *balun_node_fft(balun_graph *g, balun_fft_kind kind, const balun_node *x,
                                 int64_t length);

// BUTTERFLY: a short unscaled DFT along axis attr.number; the inverse if attr.variant is set.
// The scheduler makes these from FFTs.
const balun_node *balun_node_butterfly(balun_graph *g, const balun_node *x, int axis, bool inverse);

// STORED: x itself, which the scheduler must put in memory as it is shaped. If attr.number is set,
// it fences the piece with that number, which is to be one kernel: it is an operand or else result
// attr.variant - 1. The first result's map may hold a tile size, or 0, for each axis.
const balun_node *balun_node_stored(balun_graph *g, const balun_node *x);

static inline bool balun_node_is_fence(const balun_node *x) {
  return x->op == BALUN_OP_STORED && x->attr.number;
}

// Factorizations of the last two axes, [m, n], in 32 or 64 bits. Side results ride along as extra
// rows or columns of the same type, so that each is one tensor.
//   CHOLESKY  [n, n]: reads and gives the lower triangle, zeros above. A pivot that is not positive
//             makes the whole triangle NaN.
//   LU        [m, n + 2]: as getrf; column n holds the pivots (in its first min(m, n) rows, then
//             zeros) and column n + 1 the permutation. The pivot has the largest |re| + |im|.
//   QR        [m + 1, n]: as geqrf; row m holds the min(m, n) taus, then zeros.
//   EIGH      [n + 1, n]: reads the lower triangle; vectors in columns, ascending values in row n.
const balun_node *balun_node_factor(balun_graph *g, balun_op op, const balun_node *x);

// SOLVE: x in a x = b, for the lower triangle of a [..., n, n] and b [..., n, k] of one batch
// shape. The diagonal is taken as 1 if attr.variant is set.
const balun_node *balun_node_solve(balun_graph *g, const balun_node *a, const balun_node *b,
                                   bool unit_diagonal);

// REFLECT: H_0 H_1 ... b, for b [..., m, n] and k <= m reflectors [..., m + 1, k] as QR gives them.
const balun_node *balun_node_reflect(balun_graph *g, const balun_node *reflectors,
                                     const balun_node *b);

// SCATTER: x [cells, width], with each row i of updates [n, width] combined into row places[i] by
// the op attr.variant, unless that int32 lies outside. The op is ADD for integers and floats of 32
// or 64 bits, in any order; MAX for uint32; or SELECT for any type, which keeps the last update. It
// is never in a loop.
const balun_node *balun_node_scatter(balun_graph *g, balun_op combiner, const balun_node *x,
                                     const balun_node *places, const balun_node *updates);

// Loops. A body is made of ordinary nodes, which may use any node from outside it. They belong to
// the loop by depending on one of its CARRY nodes or on its step, the symbol with the loop's
// number. An inner loop has a higher number than the one around it, `parent`, which is 0 at the
// top.
int balun_new_loop(balun_graph *g, int parent);

// CARRY: value attr.number of loop attr.loop, at the start of a step.
const balun_node *balun_node_carry(balun_graph *g, int loop, int number, balun_dtype dtype,
                                   const balun_shape *shape);

// UPDATE: the same as `result`, which is `carry` with `window` written over it from `start` on,
// each start being a scalar that is clamped so that the window fits. Its operands are these in
// turn. It tells a loop that the carry can be changed in place.
const balun_node *balun_node_update(balun_graph *g, const balun_node *result,
                                    const balun_node *carry, const balun_node *window,
                                    const balun_node *const *start);
enum { BALUN_UPDATE_CARRY = 1, BALUN_UPDATE_WINDOW, BALUN_UPDATE_START };

typedef struct balun_loop_parts {
  int loop;
  int steps;                   // at least 1, or -1 if there is a condition
  const balun_node *condition; // a boolean scalar, tested before each step
  int n_carries, n_stacked;    // only a loop with a count of steps stacks
  const balun_node *const *initial, *const *next;
  const balun_node *const *stacked; // kept from every step, along a new first axis
} balun_loop_parts;

// LOOP: has no value itself. Its operands are initial, next, stacked and condition in turn.
const balun_node *balun_node_loop(balun_graph *g, const balun_loop_parts *parts);
balun_loop_parts balun_loop_parts_of(const balun_node *loop);

// RESULT: the last value of carry attr.number or, counting on past the carries, a stack.
const balun_node *balun_node_result(balun_graph *g, const balun_node *loop, int number);

// Returns a flag for each node id: whether an output depends on it.
bool *balun_live_nodes(const balun_graph *g, balun_arena *arena);

#endif
