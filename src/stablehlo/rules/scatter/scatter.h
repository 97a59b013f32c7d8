// A scatter in the one form that all are brought to: a list of points, each with a start on every
// axis of the operand and a window of updates. As in XLA, a window that does not fit is dropped
// whole.
#ifndef BALUN_STABLEHLO_RULES_SCATTER_SCATTER_H
#define BALUN_STABLEHLO_RULES_SCATTER_SCATTER_H

#include "graph/ops/builder.h"
#include "stablehlo/lower.h"

typedef struct balun_scatter {
  const balun_site *site;
  int count;          // of operands
  balun_shape shape;  // of each operand
  balun_shape window; // with the operand's rank
  int64_t n_points;
  balun_tensor *starts[BALUN_MAX_RANK]; // [n_points]; NULL on an axis where all windows start at 0
  balun_tensor **updates;               // [n_points, window...]
} balun_scatter;

// ---- What the ways to lower it share (form.c)

// Reads the site's indices and updates.
balun_scatter balun_scatter_of(const balun_site *s);

balun_shape balun_with_first_axis(const balun_site *s, int64_t extent, const balun_shape *shape);

// Applies the region to each operand's old elements and its updates.
balun_tensor **balun_scatter_combine(const balun_scatter *c, balun_tensor *const *old,
                                     balun_tensor *const *updates);
// Whether windows fit at these starts, which have one shape. NULL stands for 0.
balun_tensor *balun_windows_fit(const balun_scatter *c, balun_tensor *const *starts);

// The axes on which windows move or stop short. A *cell* is a position on those axes of the
// operand, and a *source* is a point together with a position on those axes of its window.
balun_axes balun_cell_axes(const balun_scatter *c);
// From updates [point, window...] to [source, the other axes...].
balun_tensor *balun_source_rows(const balun_scatter *c, balun_tensor *updates);
// From [layer, cell, the other axes...], with any of these merged, to [layer, operand...].
balun_tensor *balun_from_cell_rows(const balun_scatter *c, balun_tensor *rows, int64_t n_layers);

// ---- Each of these updates the operands, or returns false if it does not apply.

// For points that are known at compile time (inverse.c).
bool balun_scatter_by_inverse(const balun_scatter *c, balun_tensor **operands);
// For many points and one common combiner (parallel.c).
bool balun_scatter_in_parallel(const balun_scatter *c, balun_tensor **operands);

#endif
