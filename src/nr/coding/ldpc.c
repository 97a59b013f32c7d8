// Layered LDPC decoding, two checks at a time.
//
// Each column of the core is a ring of beliefs in local memory, in steps of 1/32. The other columns
// have one check each, which reads them straight from HARQ memory. A check's messages are private.
//
// High rates spend their time in the four rows of 19 edges of base graph 1. Those are spelled out,
// so that a GPU holds their messages and addresses in registers, and use scaled min-sum. All other
// rows need a closer rule, and have a loop for each degree. Each column is stored turned by the
// shift of its first edge, its anchor, so a third of the core's edges need no ring.
#include <string.h>

#include "nr/coding/decoder.h"

enum {
  UNIT = 32,
  MOST_MESSAGE = 24 * UNIT, // which keeps the sum over a column of 30 edges inside a pair
  COLUMN_WORDS = BALUN_NR_THREADS + BALUN_RING_SPARE,
  OTHER_EDGES = BALUN_NR_MAX_EDGES - BALUN_NR_CORE_EDGES,
  LEAST_DEGREE = 2,
  MOST_OTHER_DEGREE = 10,
  DEGREES = MOST_OTHER_DEGREE - LEAST_DEGREE + 1,
  ROW_BITS = 6,
  LIST_ROOM = 1 << ROW_BITS,
};

// Just over 3/4, so that no product lies halfway, where rounding would favour one sign.
#define CORE_SCALE 0.7501

// ---- Pairs

static value pair_function(balun_pair_function f, value x, value y) {
  return (value){x.tape, balun_tape_pair(x.tape, f, x.ref, y.ref)};
}

static value of_pair(balun_pair_function f, value x) {
  return (value){x.tape, balun_tape_pair(x.tape, f, x.ref, BALUN_NO_REF)};
}

static value both(balun_tape *t, int number) {
  value x = whole_number(t, number);
  return pair_function(BALUN_PAIR_OF, x, x);
}

static value doubled(value x) {
  return pair_function(BALUN_PAIR_ADD, x, x);
}

static value least(value x, value y) {
  return pair_function(BALUN_PAIR_LEAST, x, y);
}

static value size_of(value x) {
  return of_pair(BALUN_PAIR_ABS, x);
}

// x - y, or 0 if that is less.
static value excess(value x, value y) {
  return of_pair(BALUN_PAIR_RAMP, pair_function(BALUN_PAIR_SUBTRACT, x, y));
}

// Of two magnitudes, the sum-product rule gives the lesser, less log(1 + exp(-|x - y|)) or not
// quite that. Here that term is a line, from 0.6 down to nothing.
static value corrected_least(value x, value y) {
  value gap = size_of(pair_function(BALUN_PAIR_SUBTRACT, x, y));
  value relief = pair_function(BALUN_PAIR_SCALE, gap, real(x.tape, 0.25));
  return excess(least(x, y), excess(both(x.tape, 19), relief));
}

// ---- A check
//
// Its edges are the leaves of a tree. On the way up, a node combines what is below it. On the way
// down, it is told of all that is not.

typedef struct {
  const balun_nr_ldpc *d;
  const balun_ref *rings;
  const balun_nr_edge *core_edges; // NULL for one of the other rows
  array messages;
  value first_message, iteration;
  value incoming[BALUN_NR_CORE_DEGREE];
  value below[4 * BALUN_NR_CORE_DEGREE]; // by node, as in a heap; outside the core, magnitudes
  value signs;                           // the product of all
} check;

static value combine(const check *c, value x, value y) {
  return c->core_edges ? least(x, y) : corrected_least(x, y);
}

static value weighted(const check *c, value message) {
  return c->core_edges ? pair_function(BALUN_PAIR_SCALE, message, real(message.tape, CORE_SCALE))
                       : message;
}

// Only edges of the core can have no ring, unless the tape has failed.
static bool is_anchored(const check *c, int edge) {
  return c->core_edges && c->rings[edge] == BALUN_NO_REF;
}

static value anchor_at(const check *c, int edge) {
  return add(c->iteration, c->core_edges[edge].column * COLUMN_WORDS);
}

static void gather(check *c, int node, int first, int count) {
  balun_tape *t = c->messages.tape;
  if (count > 1) {
    gather(c, 2 * node, first, count / 2);
    gather(c, 2 * node + 1, first + count / 2, count - count / 2);
    c->below[node] = combine(c, c->below[2 * node], c->below[2 * node + 1]);
    return;
  }
  value belief = is_anchored(c, first) ? load_pair(c->d->beliefs, anchor_at(c, first))
                                       : (value){t, balun_tape_load_ring(t, c->rings[first])};
  value earlier = load_pair(c->messages, add(c->first_message, first));
  value incoming = pair_function(BALUN_PAIR_SUBTRACT, belief, weighted(c, earlier));
  c->incoming[first] = incoming;
  c->below[node] = c->core_edges ? incoming : size_of(incoming);
  c->signs = bit_xor(c->signs, incoming);
}

static void scatter(const check *c, int node, int first, int count, value others) {
  if (count > 1) {
    scatter(c, 2 * node, first, count / 2, combine(c, others, c->below[2 * node + 1]));
    scatter(c, 2 * node + 1, first + count / 2, count - count / 2,
            combine(c, others, c->below[2 * node]));
    return;
  }
  value message = pair_function(c->core_edges ? BALUN_PAIR_SIGNED_AS : BALUN_PAIR_WITH_SIGN, others,
                                bit_xor(c->signs, c->incoming[first]));
  value belief = pair_function(BALUN_PAIR_ADD, c->incoming[first], weighted(c, message));
  store(c->messages, add(c->first_message, first), message);
  if (is_anchored(c, first))
    store(c->d->beliefs, anchor_at(c, first), belief);
  else
    balun_tape_store_ring(belief.tape, c->rings[first], belief.ref);
}

// `outside` stands for a further edge, whose belief never changes.
static void update_check(check *c, int degree, value outside) {
  c->signs = outside;
  gather(c, 1, 0, degree);
  scatter(c, 1, 0, degree, size_of(outside));
}

// ---- Columns

// [code, core edge]: its shift less its anchor's, or for an anchor the shift that undoes its own.
static void fill_core_shifts(int32_t *table, int64_t count) {
  int n_edges;
  const balun_nr_edge *edges = balun_nr_edges(1, &n_edges);
  for (int at = 0; at < count / 2; at++) {
    int z = balun_nr_lifting_size(at / BALUN_NR_CORE_EDGES), e = at % BALUN_NR_CORE_EDGES;
    int anchor = balun_nr_anchor(edges[e].column);
    int own = e == anchor ? 0 : balun_nr_shift(&edges[e], z);
    table[at] = (own + z - balun_nr_shift(&edges[anchor], z)) % z;
  }
}

static balun_ref core_ring(const balun_nr_ldpc *d, int edge, int column) {
  balun_tape *t = d->beliefs.tape;
  value shift = load(d->core_shifts, add(mul(d->code->number, BALUN_NR_CORE_EDGES), edge));
  return balun_tape_ring(t, d->beliefs.ref, whole_number(t, column * COLUMN_WORDS).ref,
                         d->pairs.ref, shift.ref);
}

static value in_steps(value low, value high) {
  return doubled(doubled(pair_function(BALUN_PAIR_OF, low, high)));
}

// Parity follows the data with no room for fillers.
static value parity_at(const balun_nr_ldpc *d, value number) {
  return add(add(d->harq.at, d->code->first_filler), mul(number, d->code->z));
}

static value received_parity(const balun_nr_ldpc *d, value number, value i) {
  value at = parity_at(d, number), low = load(d->harq.memory, add(at, i));
  return in_steps(low, load(d->harq.memory, add(add(at, d->apart), i)));
}

// What was received of a column of the core. Past base graph 2's own, any value will do for it.
static value received(const balun_nr_ldpc *d, int column, value i) {
  const balun_nr_code *code = d->code;
  int past_1 = column - balun_nr_data_columns(1), past_2 = column - balun_nr_data_columns(2);
  if (column < BALUN_NR_PUNCTURED_COLUMNS)
    return both(i.tape, 0);
  if (past_1 >= 0)
    return received_parity(d, plain_number(past_1), i);

  value first = mul(code->z, column - BALUN_NR_PUNCTURED_COLUMNS);
  value at = add(d->harq.at, first), sent = sub(code->first_filler, first);
  if (past_2 >= 0 && past_2 < BALUN_NR_CORE_ROWS) {
    at = choose(code->is_graph_1, at, parity_at(d, plain_number(past_2)));
    sent = choose(code->is_graph_1, sent, BALUN_NR_MAX_LIFTING);
  }

  // Fillers are zeros for sure.
  value upper = add(i, d->apart), low = load(d->harq.memory, add(at, i));
  value high = load(d->harq.memory, add(add(at, d->apart), i));
  low = choose(is_less(i, sent), low, BALUN_NR_SUREST);
  return in_steps(low, choose(is_less(upper, sent), high, BALUN_NR_SUREST));
}

static int degree_of(int base_graph, int row) {
  return balun_nr_first_edge(base_graph, row + 1) - balun_nr_first_edge(base_graph, row);
}

// [base graph, degree, number]: the rows of that degree, each below its first edge.
static void fill_sorted_rows(int32_t *table, int64_t count) {
  for (int list = 0; list < count / LIST_ROOM; list++) {
    int base_graph = 1 + list / DEGREES, *next = table + list * LIST_ROOM;
    for (int row = 0; row < BALUN_NR_MAX_ROWS; row++)
      if (degree_of(base_graph, row) == LEAST_DEGREE + list % DEGREES)
        *next++ = balun_nr_first_edge(base_graph, row) * LIST_ROOM + row;
  }
}

// [base graph, degree, row]: how many rows before it have that degree.
static void fill_row_counts(int32_t *table, int64_t count) {
  for (int at = 0; at < count; at++) {
    int list = at / LIST_ROOM, row = at % LIST_ROOM;
    if (row)
      table[at] =
          table[at - 1] + (degree_of(1 + list / DEGREES, row - 1) == LEAST_DEGREE + list % DEGREES);
  }
}

// A ring of an odd size is taken twice round, so both numbers of a pair are the same.
balun_nr_ldpc balun_nr_ldpc_prepare(balun_nr_kernel *k, const balun_nr_code *code,
                                    const balun_nr_harq *harq) {
  balun_nr_ldpc d = {code, .harq = *harq};
  value is_even = is_equal(bit_and(code->z, 1), 0), half = shift_down(code->z, 1);
  d.pairs = lesser(choose(is_even, half, code->z), BALUN_NR_THREADS);
  d.apart = choose(is_even, half, 0);
  d.core_shifts = balun_nr_table(k, BALUN_I32, 2 * BALUN_NR_LIFTING_SIZES * BALUN_NR_CORE_EDGES,
                                 fill_core_shifts);
  d.sorted_rows = balun_nr_table(k, BALUN_U16, 2 * DEGREES * LIST_ROOM, fill_sorted_rows);
  d.row_counts = balun_nr_table(k, BALUN_U16, 2 * DEGREES * LIST_ROOM, fill_row_counts);
  d.beliefs = local_array(k->t, BALUN_U32, BALUN_NR_CORE_COLUMNS * COLUMN_WORDS);
  d.core_messages = private_array(k->t, BALUN_U32, BALUN_NR_CORE_EDGES);
  d.last_checks = private_array(k->t, BALUN_U32, 2);
  d.other_messages = private_array(k->t, BALUN_U32, OTHER_EDGES);

  int count;
  const balun_nr_edge *edges = balun_nr_edges(1, &count);
  for (int e = 0; e < BALUN_NR_CORE_EDGES; e++) {
    int column = edges[e].column;
    const uint16_t *anchor = edges[balun_nr_anchor(column)].shifts;
    bool is_level = memcmp(edges[e].shifts, anchor, sizeof edges[e].shifts) == 0;
    d.core_rings[e] = is_level ? BALUN_NO_REF : core_ring(&d, e, column);
  }
  for (int column = 0; column < BALUN_NR_CORE_COLUMNS; column++)
    d.column_rings[column] = core_ring(&d, balun_nr_anchor(column), column);
  return d;
}

static value other_edges_before(const balun_nr_ldpc *d, value edge) {
  return sub(edge, choose(d->code->is_graph_1, BALUN_NR_CORE_EDGES, 0));
}

void balun_nr_ldpc_start(balun_nr_ldpc *d, value rows) {
  balun_tape *t = rows.tape;
  d->rows = rows;
  value other_edges = other_edges_before(d, balun_nr_row_start(d->code, rows));

  value i = parallel(d->pairs, BALUN_NR_THREADS), beliefs[BALUN_NR_CORE_COLUMNS];
  for (int column = 0; column < BALUN_NR_CORE_COLUMNS; column++)
    beliefs[column] = received(d, column, i);
  for (int column = 0; column < BALUN_NR_CORE_COLUMNS; column++)
    balun_tape_store_ring(t, d->column_rings[column], beliefs[column].ref);

  for (int e = 0; e < BALUN_NR_CORE_EDGES; e++)
    store(d->core_messages, e, 0);
  store(d->last_checks, 0, 0);
  store(d->other_messages, loop(other_edges, OTHER_EDGES), 0);
  end(t);
  end(t);
}

// ---- Rows

static void update_core_row(const balun_nr_ldpc *d, int row) {
  balun_tape *t = d->pairs.tape;
  int first = row * BALUN_NR_CORE_DEGREE, count;
  check c = {d, d->core_rings + first, balun_nr_edges(1, &count) + first, d->core_messages,
             .first_message = whole_number(t, first)};
  c.iteration = parallel(d->pairs, BALUN_NR_THREADS);
  update_check(&c, BALUN_NR_CORE_DEGREE, doubled(both(t, MOST_MESSAGE / 2)));
  if (row == BALUN_NR_CORE_ROWS - 1)
    store(d->last_checks, 1, pair_function(BALUN_PAIR_SIGNED_AS, c.below[1], c.signs));
  end(t);
}

static void update_other_row(const balun_nr_ldpc *d, value row, value first_edge, int degree) {
  balun_tape *t = row.tape;
  balun_ref rings[MOST_OTHER_DEGREE];
  first_edge = lesser(first_edge, BALUN_NR_MAX_EDGES - degree);
  for (int e = 0; e < degree; e++) {
    value column, shift;
    balun_nr_load_edge(d->code, add(first_edge, e), &column, &shift);
    rings[e] =
        balun_tape_ring(t, d->beliefs.ref, mul(column, COLUMN_WORDS).ref, d->pairs.ref, shift.ref);
  }
  check c = {d, rings, NULL, d->other_messages,
             .first_message = clamp(other_edges_before(d, first_edge), 0, OTHER_EDGES - degree)};
  value most = doubled(both(t, MOST_MESSAGE / 2));

  value own = least(received_parity(d, row, parallel(d->pairs, BALUN_NR_THREADS)), most);
  value is_core = is_less(row, BALUN_NR_CORE_ROWS);
  update_check(&c, degree, choose(is_core, most, own));
  for (int n = 0; n < 2; n++)
    if (degree == degree_of(2, BALUN_NR_CORE_ROWS - 2 + n))
      store_if(is_core, d->last_checks, n, c.signs);
  end(t);
}

value balun_nr_ldpc_is_core(const balun_nr_ldpc *d) {
  return bit_and(d->code->is_graph_1, is_equal(d->rows, BALUN_NR_CORE_ROWS));
}

// Sparse rows go first, which converges sooner.
static void update_other_rows(const balun_nr_ldpc *d) {
  value lists = choose(d->code->is_graph_1, 0, DEGREES * LIST_ROOM), counts[DEGREES];
  for (int n = 0; n < DEGREES; n++)
    counts[n] = load(d->row_counts, add(add(lists, n * LIST_ROOM), d->rows));

  for (int n = 0; n < DEGREES; n++) {
    value entry = load(d->sorted_rows, add(add(lists, n * LIST_ROOM), loop(counts[n], LIST_ROOM)));
    value row = lesser(bit_and(entry, LIST_ROOM - 1), BALUN_NR_MAX_ROWS - 1);
    update_other_row(d, row, shift_down(entry, ROW_BITS), LEAST_DEGREE + n);
    end(row.tape);
  }
}

void balun_nr_ldpc_iterate(const balun_nr_ldpc *d, value iterations) {
  balun_tape *t = d->pairs.tape;
  loop(choose(d->code->is_graph_1, iterations, 0), BALUN_NR_MAX_ITERATIONS);
  for (int row = 0; row < BALUN_NR_CORE_ROWS; row++)
    update_core_row(d, row);
  end(t);

  when(is_false(balun_nr_ldpc_is_core(d)));
  update_other_rows(d);
  end(t);
}

value balun_nr_ldpc_failed_checks(const balun_nr_ldpc *d) {
  parallel(d->pairs, BALUN_NR_THREADS);
  value count = plain_number(0);
  for (int n = 0; n < 2; n++) {
    value signs = load(d->last_checks, n);
    count = add(count, add(shift_down(signs, 31), bit_and(shift_down(signs, 15), 1)));
  }
  count = reduce(BALUN_ADD, count);
  end(d->pairs.tape);
  return count;
}

// A belief of zero gives a one. Else silence would decode as all zeros, whose CRC holds.
void balun_nr_ldpc_decide(const balun_nr_ldpc *d, array bits) {
  enum { COLUMNS = BALUN_NR_CORE_COLUMNS - BALUN_NR_CORE_ROWS };
  balun_tape *t = bits.tape;

  value i = parallel(d->pairs, BALUN_NR_THREADS), beliefs[COLUMNS], one = both(t, 1);
  for (int column = 0; column < COLUMNS; column++)
    beliefs[column] = (value){t, balun_tape_load_ring(t, d->column_rings[column])};
  for (int column = 0; column < COLUMNS; column++) {
    value at = add(i, mul(d->code->z, column));
    value signs = convert(pair_function(BALUN_PAIR_SUBTRACT, beliefs[column], one), BALUN_I32);
    store(bits, at, bit_and(shift_down(signs, 15), 1));
    store(bits, add(at, d->apart), shift_down(signs, 31));
  }
  end(t);
}
