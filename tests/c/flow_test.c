// Flows: several ports and rates, settings that change between runs, and faults in a description.
#include "balun/blocks.h"
#include "base/numbers.h"
#include "support/runtime.h"

#define NUMBER(name, value) ((balun_setting){name, &(double){value}, 1, false})

static int add_block(balun_flow *flow, const char *kind, int wire, balun_setting setting) {
  return balun_flow_add(flow, balun_block_kind_named(kind), 1, &wire, setting.name != NULL,
                        &setting);
}

static void update(balun_flow *flow, balun_queue *queue) {
  assert_ok(balun_flow_prepare(flow, queue, 60, ERR));
  assert_ok(balun_flow_commit(flow, ERR));
}

// y = delayed a + each b three times, dealt to two ports; and the sums of four of a.
static void a_flow_has_several_ports_and_rates(void **state) {
  enum { STEPS = 25, A = 12 * STEPS, DELAY = 5 };
  enum { IN_A, IN_B, EVEN, ODD, SUMS, PORTS };
  balun_flow *flow;
  balun_queue *queue;
  assert_ok(balun_queue_create(*state, &queue, ERR));
  assert_ok(balun_flow_create(&flow, ERR));

  int a = balun_flow_input(flow, BALUN_F32, 1), b = balun_flow_input(flow, BALUN_F32, 1);
  int terms[] = {add_block(flow, "delay", a, NUMBER("length", DELAY)), -1};
  terms[1] = add_block(flow, "repeat", b, NUMBER("count", 3));
  balun_flow_output(flow, balun_flow_add(flow, balun_block_kind_named("add"), 2, terms, 0, NULL), 2,
                    1);
  balun_flow_output(flow, add_block(flow, "integrate", a, NUMBER("count", 4)), 1, 1);
  update(flow, queue);

  const balun_flow_info *info = balun_flow_describe(flow);
  const int64_t per_step[] = {12, 4, 6, 6, 3};
  for (int i = 0; i < PORTS; i++)
    assert_int_equal(i < EVEN ? info->inputs[i].per_step : info->outputs[i - EVEN].per_step,
                     per_step[i]);

  float host[PORTS][A], *ports[PORTS];
  for (int i = 0; i < A; i++) {
    host[IN_A][i] = (float)i;
    host[IN_B][i] = (float)(1000 * i);
  }
  for (int i = 0; i < PORTS; i++)
    assert_ok(balun_memory_allocate(*state, sizeof *host, (void **)&ports[i], ERR));
  for (int i = 0; i < EVEN; i++)
    assert_ok(balun_memory_write(*state, ports[i], host[i], sizeof *host, ERR));

  for (int done = 0, steps = 1; done < STEPS; done += steps, steps += 2) {
    void *at[PORTS];
    for (int i = 0; i < PORTS; i++)
      at[i] = ports[i] + done * per_step[i];
    assert_ok(balun_flow_run(flow, steps, (const void *const *)at, at + EVEN, ERR));
  }
  assert_ok(balun_queue_wait(queue, ERR));
  for (int i = EVEN; i < PORTS; i++)
    assert_ok(
        balun_memory_read(*state, ports[i], host[i], STEPS * per_step[i] * sizeof(float), ERR));

  for (int i = 0; i < A; i++)
    assert_int_equal(host[EVEN + i % 2][i / 2], balun_max(i - DELAY, 0) + 1000 * (i / 3));
  for (int i = 0; i < A / 4; i++)
    assert_int_equal(host[SUMS][i], 16 * i + 6);

  balun_flow_destroy(flow);
  balun_queue_destroy(queue);
  for (int i = 0; i < PORTS; i++)
    balun_memory_free(*state, ports[i]);
}

static void only_a_new_graph_is_compiled_and_states_go_on(void **state) {
  balun_flow *flow;
  balun_queue *queue;
  assert_ok(balun_queue_create(*state, &queue, ERR));
  assert_ok(balun_flow_create(&flow, ERR));
  int delay = add_block(flow, "delay", balun_flow_input(flow, BALUN_F32, 1), NUMBER("length", 3));
  int scale = add_block(flow, "multiply_constant", delay, NUMBER("constants", 2));
  balun_flow_output(flow, scale, 1, 1);
  update(flow, queue);

  const balun_engine *engine = balun_flow_describe(flow)->engine;
  const float first[] = {1, 2, 3};
  assert_ok(balun_flow_write(flow, delay, "history", first, sizeof first, ERR));
  balun_flow_set(flow, scale, &NUMBER("constants", 5));
  update(flow, queue);
  assert_ptr_equal(balun_flow_describe(flow)->engine, engine);

  float history[4];
  balun_flow_set(flow, delay, &NUMBER("length", 4));
  update(flow, queue);
  assert_ok(balun_flow_read(flow, delay, "history", history, sizeof history, ERR));
  assert_memory_equal(history, ((float[]){0, 1, 2, 3}), sizeof history);
  assert_fails(balun_flow_read(flow, scale, "history", history, sizeof history, ERR), BALUN_INVALID,
               "no state 'history'");

  balun_queue *other;
  assert_ok(balun_queue_create(*state, &other, ERR));
  assert_fails(balun_flow_prepare(flow, other, 60, ERR), BALUN_INVALID, "another queue");
  balun_queue_destroy(other);

  balun_flow_destroy(flow);
  balun_queue_destroy(queue);
}

static void refuses(const char *kind, balun_setting setting, bool rejoins, const char *words) {
  balun_flow *flow;
  assert_ok(balun_flow_create(&flow, ERR));
  int wires[] = {balun_flow_input(flow, BALUN_F32, 1), -1};
  int last = wires[1] = add_block(flow, kind, wires[0], setting);
  if (rejoins)
    last = balun_flow_add(flow, balun_block_kind_named("add"), 2, wires, 0, NULL);
  balun_flow_output(flow, last, 1, 1);

  assert_fails(balun_flow_check(flow, NULL, ERR), rejoins ? BALUN_UNSUPPORTED : BALUN_INVALID,
               words);
  assert_fails(balun_flow_run(flow, 1, NULL, NULL, ERR), BALUN_INVALID, "nothing is committed");
  balun_flow_destroy(flow);
}

static void faults_are_named(void **state) {
  (void)state;
  refuses("teleport", NUMBER("length", 1), false, "no such kind");
  refuses("delay", NUMBER("lenght", 1), false, "delay: there is no setting 'lenght'");
  refuses("delay", NUMBER("length", 1.5), false, "the length is 1.5");
  refuses("polar", (balun_setting){0}, false, "polar: got 1 inputs");
  refuses("quadrature_demodulator", (balun_setting){0}, false, "needs complex samples");
  refuses("repeat", NUMBER("count", 2), true, "the rates disagree");
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_flow_has_several_ports_and_rates),
      cmocka_unit_test(only_a_new_graph_is_compiled_and_states_go_on),
      cmocka_unit_test(faults_are_named),
  };
  return balun_test_on_every_device(tests, BALUN_COUNT(tests));
}
