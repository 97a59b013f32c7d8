// The portable form of a graph. The other graph tests also run every result through it.
#include "graph/portable/format.h"
#include "graph_fixture.h"

// Uses a size, a table, a gather, a reduction, transforms, factorizations and a loop.
static void build_sample(void) {
  int size = balun_size(g, "n", 6);
  balun_tensor *x = balun_bounded_input(g, "signal", BALUN_F32, SHAPE(6), &size);
  balun_tensor *a = balun_input(g, "matrix", BALUN_F32, SHAPE(3, 3));
  balun_tensor *at = balun_input(g, "at", BALUN_I32, SCALAR);
  balun_input(g, "unused", BALUN_BOOL, SHAPE(0));

  balun_graph_set_origin(g, "smooth");
  balun_tensor *taps = balun_constant(g, BALUN_F32, SHAPE(2), LIST(float, 0.25f, 0.75f));
  balun_output(g, "smoothed", balun_reverse(g, balun_filter(g, x, taps, 2), 0));

  balun_graph_set_origin(g, "factor");
  balun_tensor *taus, *packed = balun_qr(g, a, &taus);
  balun_tensor *q = balun_reshape(g, balun_householder_product(g, packed, taus), SHAPE(9));
  balun_tensor *order =
      balun_constant(g, BALUN_I32, SHAPE(8), LIST(int32_t, 3, 1, 4, 8, 5, 0, 2, 6));
  balun_gather_config lookup = {.collapsed_slice_dims = AXES(0),
                                .start_index_map = AXES(0),
                                .index_vector_dim = 1,
                                .slice_sizes = {1}};
  balun_tensor *window =
      balun_dynamic_slice(g, balun_gather(g, q, order, &lookup), &at, LIST(int64_t, 4));
  balun_output(g, "spectrum", balun_fft(g, BALUN_RFFT, window, SHAPE(4)));
  assert_int_equal(balun_graph_check(g, NULL), BALUN_OK);
}

static void expect_same_bytes(balun_text a, balun_text b) {
  assert_int_equal(a.length, b.length);
  assert_memory_equal(a.data, b.data, a.length);
}

static balun_status read_back(const char *bytes, size_t size_bytes, balun_error *err) {
  balun_graph *copy;
  balun_status status = balun_graph_deserialize(bytes, size_bytes, &copy, err);
  assert_int_equal(copy != NULL, status == BALUN_OK);
  balun_graph_destroy(copy);
  return status;
}

static void reseal(balun_text bytes) {
  uint64_t checksum = XXH3_64bits(bytes.data, bytes.length - sizeof checksum);
  memcpy(bytes.data + bytes.length - sizeof checksum, &checksum, sizeof checksum);
}

static void a_copy_has_the_same_ports_origins_and_bytes(void **state) {
  (void)state;
  build_sample();
  balun_text bytes = serialized(g);
  balun_graph *copy;
  assert_int_equal(balun_graph_deserialize(bytes.data, bytes.length, &copy, NULL), BALUN_OK);
  assert_string_equal(copy->sizes.items[0].name, "n");
  assert_string_equal(copy->inputs.items[3].name, "unused");
  assert_string_equal(copy->outputs.items[1].tensor.node->origin, "factor");
  expect_same_bytes(serialized(copy), bytes);
  balun_graph_destroy(copy);
}

static void dead_nodes_and_loops_leave_no_trace(void **state) {
  (void)state;
  build_sample();
  balun_text clean = serialized(g);

  fresh_graph();
  balun_graph_set_origin(g, "dropped");
  balun_node_carry(g, balun_new_loop(g, 0), 0, BALUN_F64, &SCALAR);
  balun_iota(g, BALUN_F64, SHAPE(77), 0);
  balun_graph_set_origin(g, NULL);
  build_sample();
  expect_same_bytes(serialized(g), clean);
}

static void any_cut_or_changed_byte_is_refused(void **state) {
  (void)state;
  build_sample();
  balun_text bytes = serialized(g);
  for (size_t at = 0; at < bytes.length; at++) {
    assert_int_equal(read_back(bytes.data, at, NULL), BALUN_INVALID);
    bytes.data[at] ^= 4;
    assert_int_equal(read_back(bytes.data, bytes.length, NULL), BALUN_INVALID);
    bytes.data[at] ^= 4;
  }
}

// A change that keeps the graph valid, such as one to a name, is accepted.
static void damage_under_a_right_checksum_is_survived(void **state) {
  (void)state;
  build_sample();
  balun_text bytes = serialized(g);
  int n_refused = 0;
  for (size_t at = 0; at < bytes.length - 8; at++)
    for (int bit = 0; bit < 8; bit++) {
      bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
      reseal(bytes);
      n_refused += read_back(bytes.data, bytes.length, NULL) != BALUN_OK;
      bytes.data[at] = (char)(bytes.data[at] ^ 1 << bit);
    }
  assert_true(n_refused > 4 * (int)bytes.length);
}

static void rename_op(balun_text bytes, const char *from, const char *to) {
  char *name = memmem(bytes.data, bytes.length, from, strlen(from));
  assert_non_null(name);
  for (size_t i = 0; to[i]; i++)
    name[i] = to[i];
  reseal(bytes);
}

static void a_later_release_is_named_only_when_needed(void **state) {
  (void)state;
  build_sample();
  balun_text bytes = serialized(g);
  balun_error err;
  rename_op(bytes, "cholesky", "sortkeys");
  assert_int_equal(read_back(bytes.data, bytes.length, &err), BALUN_OK);

  rename_op(bytes, "fft", "dct");
  assert_int_equal(read_back(bytes.data, bytes.length, &err), BALUN_UNSUPPORTED);
  assert_string_equal(err.message,
                      "the saved graph uses \"dct\", which needs a later release of Balun");

  bytes.data[BALUN_GRAPH_MAGIC_BYTES] += 2;
  reseal(bytes);
  assert_int_equal(read_back(bytes.data, bytes.length, &err), BALUN_UNSUPPORTED);
  assert_string_equal(err.message,
                      "the saved graph has format 2, and this release of Balun reads up to 1");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      GRAPH_TEST(a_copy_has_the_same_ports_origins_and_bytes),
      GRAPH_TEST(dead_nodes_and_loops_leave_no_trace),
      GRAPH_TEST(any_cut_or_changed_byte_is_refused),
      GRAPH_TEST(damage_under_a_right_checksum_is_survived),
      GRAPH_TEST(a_later_release_is_named_only_when_needed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
