// Rules for batch normalization and its gradient. Statistics are taken over every axis but that of
// the features, and in at least 32 bits.
#include "stablehlo/lower.h"

typedef struct batch {
  const balun_site *site;
  balun_graph *g;
  balun_tensor *x;
  int axis; // of the features
} batch;

static batch begin(balun_site *s) {
  for (int i = 0; i < s->n_in; i++)
    s->in[i] = balun_convert(s->g, s->in[i], balun_dtype_computed(balun_tensor_dtype(s->in[i])));
  return (batch){s, s->g, s->in[0], balun_site_axis(s, "feature_index", balun_rank(s->in[0]))};
}

static void end(balun_site *s) {
  for (int i = 0; i < s->n_out; i++)
    s->out[i] = balun_convert(s->g, s->out[i], balun_site_dtype(s, i));
}

// f(x, values), with one value for each feature.
static balun_tensor *per_feature(batch b, balun_function f, balun_tensor *x, balun_tensor *values) {
  if (balun_rank(values) != 1)
    balun_site_invalid(b.site, "its parameters must be vectors");
  return balun_binary(b.g, f, x, balun_broadcast(b.g, values, *balun_tensor_shape(b.x), &b.axis));
}

static balun_tensor *sum_of(batch b, balun_tensor *x) {
  balun_axes others = {0};
  for (int k = 0; k < balun_rank(b.x); k++)
    if (k != b.axis)
      others.axes[others.count++] = k;
  return balun_reduce(b.g, BALUN_ADD, x, others);
}

static balun_tensor *mean_from_sum(batch b, balun_tensor *sum) {
  double features = (double)balun_tensor_shape(b.x)->dims[b.axis];
  return balun_with_number(b.g, BALUN_DIVIDE, sum,
                           (double)balun_node_elements(b.x->node) / features);
}

static balun_tensor *over_deviation(batch b, balun_tensor *values, balun_tensor *variance) {
  double epsilon =
      balun_mlir_real(&b.site->reader->source, balun_site_attribute(b.site, "epsilon"));
  variance = balun_with_number(b.g, BALUN_ADD, variance, epsilon);
  return balun_binary(b.g, BALUN_DIVIDE, values, balun_unary(b.g, BALUN_SQRT, variance));
}

static balun_tensor *normalize(batch b, balun_tensor *mean, balun_tensor *variance) {
  balun_tensor *scale = b.site->in[1], *offset = b.site->in[2];
  balun_tensor *x = per_feature(b, BALUN_SUBTRACT, b.x, mean);
  x = per_feature(b, BALUN_MULTIPLY, x, over_deviation(b, scale, variance));
  return per_feature(b, BALUN_ADD, x, offset);
}

static void lower_inference(balun_site *s) {
  batch b = begin(s);
  s->out[0] = normalize(b, s->in[3], s->in[4]);
  end(s);
}

static void lower_training(balun_site *s) {
  batch b = begin(s);
  balun_tensor *mean = s->out[1] = mean_from_sum(b, sum_of(b, b.x));
  balun_tensor *centred = per_feature(b, BALUN_SUBTRACT, b.x, mean);
  s->out[2] = mean_from_sum(b, sum_of(b, balun_binary(b.g, BALUN_MULTIPLY, centred, centred)));
  s->out[0] = normalize(b, mean, s->out[2]);
  end(s);
}

// The gradient that arrives loses its parts along the mean and along x itself, and is then scaled.
static void lower_gradient(balun_site *s) {
  batch b = begin(s);
  balun_tensor *scale = s->in[1], *mean = s->in[2], *variance = s->in[3], *gradient = s->in[4];
  balun_tensor *centred = per_feature(b, BALUN_SUBTRACT, b.x, mean);
  balun_tensor *moment = sum_of(b, balun_binary(b.g, BALUN_MULTIPLY, gradient, centred));
  s->out[1] = over_deviation(b, moment, variance);
  s->out[2] = sum_of(b, gradient);

  balun_tensor *slope = over_deviation(b, mean_from_sum(b, s->out[1]), variance);
  gradient = per_feature(b, BALUN_SUBTRACT, gradient, mean_from_sum(b, s->out[2]));
  gradient =
      balun_binary(b.g, BALUN_SUBTRACT, gradient, per_feature(b, BALUN_MULTIPLY, centred, slope));
  s->out[0] = per_feature(b, BALUN_MULTIPLY, gradient, over_deviation(b, scale, variance));
  end(s);
}

const balun_rule balun_normalization_rules[] = {
    {"stablehlo.batch_norm_inference", 5, 1, lower_inference, 0, false},
    {"stablehlo.batch_norm_training", 3, 3, lower_training, 0, false},
    {"stablehlo.batch_norm_grad", 5, 3, lower_gradient, 0, false},
    {0},
};
