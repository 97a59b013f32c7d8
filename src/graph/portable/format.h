// The layout of a serialized graph, which its writer and its reader share.
//
// A number is a zigzag LEB128 integer, a string is its length and bytes, and a list is its length
// and items. Items refer to earlier ones by their place in a list. In order:
//
//   magic, version
//   names      lists of the ops, element types and atom kinds; the rest refers to them by place, so
//              that a later release may add or reorder them
//   sizes      name, bound
//   loops      the parent's symbol, or 0
//   origins    strings
//   tables     length, 32-bit values
//   atoms      kind, then: id, low, high | a, divisor | a, b | a | a, table
//   nodes      op, type, shape, number, variant, loop, steps, origin + 1, operands, indices, data
//   inputs     name, node, and for each axis 0, or 1 and its length
//   outputs    likewise
//   checksum   the 64-bit XXH3 of all that comes before
//
// An index is its constant and a list of (scale, atom). Arrays are little-endian.
#ifndef BALUN_GRAPH_PORTABLE_FORMAT_H
#define BALUN_GRAPH_PORTABLE_FORMAT_H

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "graph/node.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are copied as they are");

#define BALUN_GRAPH_MAGIC "balun graph\n"

enum {
  BALUN_GRAPH_MAGIC_BYTES = sizeof BALUN_GRAPH_MAGIC - 1,
  BALUN_GRAPH_VERSION = 1,
  BALUN_ATOM_KIND_COUNT = BALUN_ATOM_LOOKUP + 1,
};

static inline const char *balun_name_of_op(int op) {
  return balun_ops[op].name;
}

static inline const char *balun_name_of_dtype(int dtype) {
  return balun_dtype_name((balun_dtype)dtype);
}

static inline const char *balun_name_of_atom(int kind) {
  static const char *const names[BALUN_ATOM_KIND_COUNT] = {
      [BALUN_ATOM_VARIABLE] = "variable", [BALUN_ATOM_SYMBOL] = "symbol",
      [BALUN_ATOM_DIV] = "div",           [BALUN_ATOM_MOD] = "mod",
      [BALUN_ATOM_MIN] = "min",           [BALUN_ATOM_MAX] = "max",
      [BALUN_ATOM_PRODUCT] = "product",   [BALUN_ATOM_NONNEGATIVE] = "nonnegative",
      [BALUN_ATOM_LOOKUP] = "lookup",
  };
  return names[kind];
}

#endif
