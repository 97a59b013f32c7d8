// Sums of products of 16-bit floats, on a GPU's matrix units.
//
// A subgroup of 32 lanes multiplies a tile of 16 rows by one of 8 columns. Lane 4g + t holds rows g
// and g + 8 of two neighbouring columns of the result; it supplies the same rows of one factor, and
// one column of the other. Which terms and columns a lane gets is ours to choose, so each takes
// neighbouring ones, and its loads and stores are wide.
#ifndef BALUN_SCHEDULE_LOWER_PRODUCT_H
#define BALUN_SCHEDULE_LOWER_PRODUCT_H

#include "schedule/lower/value.h"

enum { BALUN_TILE_ROWS = 16, BALUN_TILE_COLUMNS = 8, BALUN_TILE_TERMS = 16 };

// The tensor of 16 bits that a factor is a widened view of, or NULL.
const balun_node *balun_narrow_factor(const balun_node *factor);
bool balun_is_matrix_product(const balun_node *x);
// The axis of its terms that goes into tiles.
int balun_matrix_axis(const balun_node *x);

// How many of that axis's terms one step takes.
int64_t balun_terms_in_step(int64_t extent);

// Where the element that is being built lies in its tile. The indices are the lane's part alone.
typedef struct balun_fragment {
  const balun_index *row, *column, *supplied_column;
  int part; // 2 for the lower row, plus 1 for the second column
} balun_fragment;

// For a subgroup that takes `columns` neighbouring columns.
balun_fragment balun_fragment_of_lane(const balun_kernel *k, int columns);

// How one sum meets the tile.
typedef struct balun_tiled_product {
  const balun_node *rows, *columns; // the factors
  int row_axis, column_axis, term_axis;
  int64_t terms; // in one step
} balun_tiled_product;

// Fails unless the lanes run along one axis of each factor, exactly as the fragment does.
bool balun_fit_product(const balun_node *x, const balun_index *const *at,
                       const balun_fragment *fragment, balun_tiled_product *out);

#endif
