// From engines and flows to a stream: checks that each has the form of a stage and fits the one
// before it, works out its rates, and gets all the memory that pushes will need.
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "graph/verify.h"
#include "stream/stream.h"

#define REFUSE(...) balun_fail(err, BALUN_INVALID, "stream: " __VA_ARGS__)

static balun_sample_type sample_of(const balun_port *port, bool flat) {
  balun_sample_type type = {.dtype = port->dtype};
  for (int axis = 1; !flat && axis < port->shape.rank; axis++)
    type.shape.dims[type.shape.rank++] = port->shape.dims[axis];
  type.size_bytes = balun_array_bytes(type.dtype, &type.shape);
  return type;
}

// ---- The form of a stage

static bool varies_from(const balun_engine *engine, int port, int first_axis) {
  for (int axis = first_axis; axis < engine->ports[port].shape.rank; axis++)
    if (engine->lengths[port].of_axis[axis])
      return true;
  return false;
}

static balun_status check_states(const balun_stage_recipe *recipe, balun_error *err) {
  const balun_engine *engine = recipe->engine;
  const balun_engine_info *info = &engine->info;
  size_t size_bytes = 0;
  for (int i = 0; i < info->n_outputs - 1; i++) {
    const balun_port *before = &info->inputs[i], *after = &info->outputs[i];
    if (before->dtype != after->dtype || !balun_shapes_match(&before->shape, &after->shape) ||
        varies_from(engine, i, 0) || varies_from(engine, info->n_inputs + i, 0))
      return REFUSE("state %d '%s' must keep its type and a static shape", i, before->name);
    size_bytes += balun_port_bytes(before);
  }
  for (int i = info->n_inputs - recipe->config.n_parameters; i < info->n_inputs; i++)
    size_bytes += balun_port_bytes(&info->inputs[i]);

  if (recipe->config.state && recipe->config.state_bytes != size_bytes)
    return REFUSE("got %zu bytes of state, need %zu", recipe->config.state_bytes, size_bytes);
  return BALUN_OK;
}

static balun_status start_engine(balun_stream_stage *s, const balun_stage_recipe *recipe,
                                 balun_queue *queue, balun_error *err) {
  const balun_engine_info *info = &recipe->engine->info;
  const balun_stream_config *config = &recipe->config;
  if (info->n_outputs < 1 || config->n_parameters < 0 ||
      info->n_inputs - config->n_parameters != info->n_outputs + config->clocked)
    return REFUSE("need (state..., block) to (state..., out), got %d inputs and %d outputs",
                  info->n_inputs, info->n_outputs);
  BALUN_TRY(check_states(recipe, err));

  s->config = *config;
  return balun_machine_create(recipe->engine, queue, 1 + config->clocked, 1, config->state,
                              &s->machine, err);
}

static balun_status start_flow(balun_stream_stage *s, const balun_stage_recipe *recipe,
                               balun_queue *queue, balun_error *err) {
  BALUN_TRY(balun_flow_create(&s->flow, err));
  balun_flow_output(s->flow, balun_flow_append(s->flow, recipe->flow, -1), 1, 1);
  BALUN_TRY(balun_flow_prepare(s->flow, queue, recipe->bound, err));
  BALUN_TRY(balun_flow_commit(s->flow, err));

  s->bound = recipe->bound;
  s->machine = s->flow->machine;
  s->config.step = balun_flow_describe(s->flow)->inputs[0].per_step;
  return BALUN_OK;
}

void balun_stage_adopt(balun_stream_stage *s, balun_machine *machine) {
  s->machine = machine;
  s->config.state = machine->first_values;
  s->config.state_bytes = machine->values_bytes;
  s->config.n_parameters = machine->n_variables - machine->n_states;
}

static balun_status read_ports(balun_stream_stage *s, balun_error *err) {
  const balun_engine *engine = s->machine->engine;
  const balun_engine_info *info = &engine->info;
  int n_states = s->machine->n_states;
  const balun_port *block = &info->inputs[n_states], *out = &info->outputs[n_states];
  s->in = sample_of(block, false);
  s->out = sample_of(out, s->config.flat_output);
  if (!block->shape.rank || !balun_port_bytes(block) || !balun_port_bytes(out))
    return REFUSE("the block needs an axis of samples, and neither it nor the output may be empty");

  s->resizes = block->sizes[0] >= 0;
  if (info->n_sizes != s->resizes || varies_from(engine, n_states, 1) ||
      varies_from(engine, info->n_inputs + n_states, 1))
    return REFUSE("only the first axis of the block and of the output may have a run-time size");
  if (s->config.clocked && (block[1].dtype != BALUN_U64 || balun_port_bytes(&block[1]) != 16))
    return REFUSE("the clock '%s' must be uint64[2]", block[1].name);
  return BALUN_OK;
}

static int64_t results_of(const balun_stream_stage *s, int64_t steps) {
  const balun_engine *engine = s->machine->engine;
  int64_t sizes[BALUN_MAX_SIZES] = {s->config.history + steps * s->config.step};
  balun_shape shape = balun_engine_port_shape(engine, engine->n_ports - 1, sizes);
  return balun_shape_elements(&shape) / balun_shape_elements(&s->out.shape);
}

static balun_status find_rates(balun_stream_stage *s, balun_error *err) {
  const balun_engine_info *info = &s->machine->engine->info;
  balun_stream_config *config = &s->config;
  int64_t length = info->inputs[s->machine->n_states].shape.dims[0];
  if (config->history < 0 || config->history >= length || config->step < 0 ||
      config->step > length - config->history)
    return REFUSE("a history of %" PRId64 " and a step of %" PRId64
                  " do not fit a block of %" PRId64,
                  config->history, config->step, length);

  int64_t room = length - config->history;
  if (!config->step)
    config->step = s->resizes ? 1 : room;
  if (s->resizes && info->sizes[0].least > config->history + config->step)
    return REFUSE("the engine needs at least %" PRId64 " samples, more than history and one step",
                  info->sizes[0].least);
  if (!s->resizes && (config->clocked ? room % config->step : room - config->step))
    return REFUSE("a step of %" PRId64 " does not suit a static block with %" PRId64 " new samples",
                  config->step, room);

  s->most_steps = room / config->step;
  s->results_per_step = results_of(s, s->most_steps) / s->most_steps;
  bool even = s->results_per_step > 0;
  for (int64_t steps = s->resizes ? 1 : s->most_steps; even && steps <= s->most_steps; steps++)
    even = results_of(s, steps) == steps * s->results_per_step;
  if (!even && s->most_steps > 1 && s->resizes && results_of(s, 1) == results_of(s, s->most_steps))
    return REFUSE("the output has one length for a block of any length: the block needs a static "
                  "length, which Python's frame= gives it");
  if (!even)
    return REFUSE("the output must grow evenly with each step of %" PRId64
                  " samples: check the step and the history",
                  config->step);
  return BALUN_OK;
}

// ---- Whole streams

static balun_status check_joint(const balun_stream_stage *a, const balun_stream_stage *b,
                                int number, balun_error *err) {
  if (a->out.dtype != b->in.dtype || !balun_shapes_match(&a->out.shape, &b->in.shape))
    return REFUSE("stage %d gives samples of %" PRId64 " %s (rank %d), but the next takes %" PRId64
                  " %s (rank %d)",
                  number, balun_shape_elements(&a->out.shape), balun_dtype_name(a->out.dtype),
                  a->out.shape.rank, balun_shape_elements(&b->in.shape),
                  balun_dtype_name(b->in.dtype), b->in.shape.rank);
  return BALUN_OK;
}

static balun_status add_stage(balun_stream *stream, const balun_stage_recipe *recipe,
                              balun_error *err) {
  int number = stream->n_stages++;
  balun_stream_stage *s = &stream->stages[number];
  BALUN_TRY((recipe->flow ? start_flow : start_engine)(s, recipe, stream->info.queue, err));
  balun_stage_adopt(s, s->machine);
  BALUN_TRY(read_ports(s, err));
  BALUN_TRY(find_rates(s, err));

  // The ring holds a block, and all that one run of the stage before may write behind it.
  size_t ring_bytes = balun_port_bytes(&s->machine->engine->info.inputs[s->machine->n_states]);
  if (number > 0) {
    BALUN_TRY(check_joint(s - 1, s, number - 1, err));
    ring_bytes += s[-1].most_steps * s[-1].results_per_step * s->in.size_bytes;
  }
  return balun_ring_create(stream->info.device, ring_bytes, &s->ring, err);
}

static balun_status fill(balun_stream *stream, int count, const balun_stage_recipe *recipes,
                         balun_error *err) {
  BALUN_TRY(balun_queue_create(stream->info.device, &stream->info.queue, err));
  for (int i = 0; i < count; i++)
    BALUN_TRY(add_stage(stream, &recipes[i], err));

  stream->info.rate = 1;
  stream->info.burst = 1;
  for (const balun_stream_stage *s = stream->stages; s < stream->stages + count; s++) {
    int64_t steps = balun_ceil_div(stream->info.burst + s->config.step - 1, s->config.step);
    stream->info.rate *= (double)s->results_per_step / (double)s->config.step;
    stream->info.burst = balun_min(steps * s->results_per_step, INT32_MAX);
  }

  stream->info.in = stream->stages[0].in;
  stream->info.out = stream->stages[count - 1].out;
  return balun_stream_reset(stream, err);
}

balun_status balun_stream_assemble(balun_device *device, int count,
                                   const balun_stage_recipe *recipes, balun_stream **out,
                                   balun_error *err) {
  if (count < 1)
    return REFUSE("need at least one stage");
  balun_stream *stream = calloc(1, sizeof *stream + count * sizeof *stream->stages);
  if (!stream)
    return balun_no_memory(err);

  stream->info.device = device;
  balun_status status = fill(stream, count, recipes, err);
  if (status == BALUN_OK)
    *out = stream;
  else
    balun_stream_destroy(stream);
  return status;
}

balun_status balun_stream_create(balun_engine *engine, const balun_stream_config *config,
                                 balun_stream **out, balun_error *err) {
  balun_stage_recipe recipe = {.engine = engine,
                               .config = config ? *config : (balun_stream_config){0}};
  return balun_stream_assemble(engine->info.device, 1, &recipe, out, err);
}

void balun_stream_destroy(balun_stream *stream) {
  if (!stream)
    return;

  for (balun_stream_stage *s = stream->stages; s < stream->stages + stream->n_stages; s++)
    if (s->flow)
      balun_flow_destroy(s->flow);
    else
      balun_machine_destroy(s->machine);

  // The queue has to be idle before any ring goes.
  balun_queue_destroy(stream->info.queue);
  for (int i = 0; i < stream->n_stages; i++)
    balun_ring_destroy(stream->info.device, &stream->stages[i].ring);
  free(stream);
}

const balun_stream_info *balun_stream_describe(const balun_stream *stream) {
  return &stream->info;
}

balun_engine *balun_stream_engine(const balun_stream *stream, int number) {
  return number >= 0 && number < stream->n_stages ? stream->stages[number].machine->engine : NULL;
}
