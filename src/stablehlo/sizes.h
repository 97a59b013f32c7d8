// Modules with symbolic shapes, read as graphs with run-time sizes.
//
// Two attributes of the main function give the sizes their ranges:
//
//   balun.sizes = [["n", 0, 273]]   name, least and bound; the first arguments are their values
//   balun.axes = [[0, -1], [-1]]    for each other argument, the size that each axis has, or -1
//
// Integer arithmetic on sizes is then an index expression, whose range proves what an op needs.
#ifndef BALUN_STABLEHLO_SIZES_H
#define BALUN_STABLEHLO_SIZES_H

#include "stablehlo/lower.h"

// The rules that take the place of the usual ones where a length is not static.
extern const balun_rule balun_bounded_rules[];

// `s` is at the main function, for both.
void balun_declare_sizes(const balun_site *s);
balun_tensor *balun_entry_argument(const balun_site *s, int number, const char *name,
                                   balun_dtype dtype);

// NULL where the op's usual rule serves. Refuses an op that no rule can do at run-time lengths.
const balun_rule *balun_rule_for_lengths(const balun_site *s, const char *name);

// The type's shape, with x's bounds for its dynamic axes. Refuses x unless just those axes have
// run-time lengths, so a rule that loses or invents one can do no harm.
balun_shape balun_declared_shape(const balun_site *s, const balun_mlir_type *type,
                                 const balun_tensor *x);

// Run-time or constant.
const balun_index *balun_length(const balun_site *s, const balun_tensor *x, int axis);
// The scalar that holds an expression of the sizes.
balun_tensor *balun_size_tensor(const balun_site *s, const balun_index *value, balun_dtype dtype);
// The `count` elements of x, as expressions of the sizes.
void balun_size_expressions(const balun_site *s, balun_tensor *x, int count,
                            const balun_index **out);
// Whether it can be shown that x is not negative at any sizes in range.
bool balun_never_negative(const balun_site *s, const balun_index *x);
// The static shape that has room for these lengths. Tightens their ranges to fit it.
balun_shape balun_bounds_of(const balun_site *s, int rank, const balun_index **lengths);

#endif
