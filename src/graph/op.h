// Every operation of the core graph, and the facts about element types.
#ifndef BALUN_GRAPH_OP_H
#define BALUN_GRAPH_OP_H

#include "balun/types.h"

// Classes of element type, as bits.
enum {
  BALUN_BOOLS = 1,
  BALUN_SIGNED = 2,
  BALUN_UNSIGNED = 4,
  BALUN_FLOATS = 8,
  BALUN_COMPLEXES = 16,
  BALUN_INTEGERS = BALUN_SIGNED | BALUN_UNSIGNED,
  BALUN_BITS = BALUN_BOOLS | BALUN_INTEGERS,
  BALUN_REALS = BALUN_INTEGERS | BALUN_FLOATS,
  BALUN_ORDERED = BALUN_BOOLS | BALUN_REALS,
  BALUN_NUMBERS = BALUN_REALS | BALUN_COMPLEXES,
  BALUN_ANY = BALUN_BOOLS | BALUN_NUMBERS,
};

// Operations on single elements, which the kernel IR shares. Their meaning is StableHLO's, and
// scalar.c is the reference. Columns: name, operands, types of the last operand, and the rough cost
// in simple instructions.
#define BALUN_ELEMENTWISE_OPS(X)                   \
  X(ADD, "add", 2, BALUN_NUMBERS, 1)               \
  X(SUB, "sub", 2, BALUN_NUMBERS, 1)               \
  X(MUL, "mul", 2, BALUN_NUMBERS, 1)               \
  X(DIV, "div", 2, BALUN_NUMBERS, 10)              \
  X(REM, "rem", 2, BALUN_REALS, 30)                \
  X(POW, "pow", 2, BALUN_FLOATS, 70)               \
  X(ATAN2, "atan2", 2, BALUN_FLOATS, 50)           \
  X(HYPOT, "hypot", 2, BALUN_FLOATS, 20)           \
  X(MIN, "min", 2, BALUN_REALS, 2)                 \
  X(MAX, "max", 2, BALUN_REALS, 2)                 \
  X(AND, "and", 2, BALUN_BITS, 1)                  \
  X(OR, "or", 2, BALUN_BITS, 1)                    \
  X(XOR, "xor", 2, BALUN_BITS, 1)                  \
  X(SHL, "shl", 2, BALUN_INTEGERS, 1)              \
  X(SAR, "sar", 2, BALUN_INTEGERS, 1)              \
  X(SHR, "shr", 2, BALUN_INTEGERS, 1)              \
  X(EQ, "eq", 2, BALUN_ORDERED, 1)                 \
  X(NE, "ne", 2, BALUN_ORDERED, 1)                 \
  X(LT, "lt", 2, BALUN_REALS, 1)                   \
  X(LE, "le", 2, BALUN_REALS, 1)                   \
  X(COMPLEX, "complex", 2, BALUN_FLOATS, 0)        \
  X(SELECT, "select", 3, BALUN_ANY, 1)             \
  X(NEG, "neg", 1, BALUN_NUMBERS, 0)               \
  X(ABS, "abs", 1, BALUN_SIGNED | BALUN_FLOATS, 1) \
  X(NOT, "not", 1, BALUN_BITS, 1)                  \
  X(POPCOUNT, "popcount", 1, BALUN_INTEGERS, 6)    \
  X(CLZ, "clz", 1, BALUN_INTEGERS, 6)              \
  X(FLOOR, "floor", 1, BALUN_FLOATS, 2)            \
  X(CEIL, "ceil", 1, BALUN_FLOATS, 2)              \
  X(RINT, "rint", 1, BALUN_FLOATS, 2)              \
  X(ROUND, "round", 1, BALUN_FLOATS, 5)            \
  X(SQRT, "sqrt", 1, BALUN_FLOATS, 10)             \
  X(RSQRT, "rsqrt", 1, BALUN_FLOATS, 10)           \
  X(CBRT, "cbrt", 1, BALUN_FLOATS, 30)             \
  X(EXP, "exp", 1, BALUN_FLOATS, 16)               \
  X(EXPM1, "expm1", 1, BALUN_FLOATS, 24)           \
  X(LOG, "log", 1, BALUN_FLOATS, 24)               \
  X(LOG1P, "log1p", 1, BALUN_FLOATS, 30)           \
  X(SIN, "sin", 1, BALUN_FLOATS, 24)               \
  X(COS, "cos", 1, BALUN_FLOATS, 24)               \
  X(TAN, "tan", 1, BALUN_FLOATS, 36)               \
  X(TANH, "tanh", 1, BALUN_FLOATS, 24)             \
  X(ERF, "erf", 1, BALUN_FLOATS, 30)               \
  X(ERFC, "erfc", 1, BALUN_FLOATS, 50)             \
  X(REAL, "real", 1, BALUN_COMPLEXES, 0)           \
  X(IMAG, "imag", 1, BALUN_COMPLEXES, 0)           \
  X(CONJ, "conj", 1, BALUN_COMPLEXES, 0)           \
  X(CONVERT, "convert", 1, BALUN_ANY, 1)           \
  X(BITCAST, "bitcast", 1, BALUN_REALS, 0)

// Operations on whole tensors; node.h says what each means.
#define BALUN_TENSOR_OPS(X)                          \
  X(INPUT, "input", 0, BALUN_ANY, 0)                 \
  X(CONSTANT, "constant", 0, BALUN_ANY, 0)           \
  X(INDEX, "index", 0, BALUN_ANY, 1)                 \
  X(VIEW, "view", -1, BALUN_ANY, 0)                  \
  X(CHOOSE, "choose", -1, BALUN_ANY, 2)              \
  X(REDUCE, "reduce", 1, BALUN_ANY, 0)               \
  X(CUMULATIVE, "cumulative", 1, BALUN_ANY, 0)       \
  X(FFT, "fft", 1, BALUN_NUMBERS, 0)                 \
  X(STORED, "stored", 1, BALUN_ANY, 0)               \
  X(BUTTERFLY, "butterfly", 1, BALUN_COMPLEXES, 0)   \
  X(CHOLESKY, "cholesky", 1, BALUN_NUMBERS, 0)       \
  X(SOLVE, "solve", 2, BALUN_NUMBERS, 0)             \
  X(LU, "lu", 1, BALUN_NUMBERS, 0)                   \
  X(QR, "qr", 1, BALUN_NUMBERS, 0)                   \
  X(REFLECT, "reflect", 2, BALUN_NUMBERS, 0)         \
  X(EIGH, "eigh", 1, BALUN_NUMBERS, 0)               \
  X(SCATTER, "scatter", 3, BALUN_ANY, 0)             \
  X(CUSTOM, "custom", -1, BALUN_ANY, 0)              \
  X(CUSTOM_RESULT, "custom_result", 1, BALUN_ANY, 0) \
  X(CARRY, "carry", 0, BALUN_ANY, 0)                 \
  X(UPDATE, "update", -1, BALUN_ANY, 0)              \
  X(LOOP, "loop", -1, BALUN_ANY, 0)                  \
  X(RESULT, "result", 1, BALUN_ANY, 0)

#define BALUN_OP_ENUM(id, name, operands, types, cost) BALUN_OP_##id,
typedef enum balun_op {
  BALUN_ELEMENTWISE_OPS(BALUN_OP_ENUM) BALUN_TENSOR_OPS(BALUN_OP_ENUM) BALUN_OP_COUNT
} balun_op;
#undef BALUN_OP_ENUM

typedef struct balun_op_info {
  const char *name;
  int operands; // -1 if the number varies
  int types;
  int cost;
} balun_op_info;

extern const balun_op_info balun_ops[BALUN_OP_COUNT];

static inline bool balun_op_is_elementwise(balun_op op) {
  return op < BALUN_OP_INPUT;
}

static inline bool balun_op_is_comparison(balun_op op) {
  return op >= BALUN_OP_EQ && op <= BALUN_OP_LE;
}

// Whether it is one of the C library's functions that are right to a few ULP only.
static inline bool balun_op_is_transcendental(balun_op op) {
  return (op >= BALUN_OP_POW && op <= BALUN_OP_HYPOT) ||
         (op >= BALUN_OP_CBRT && op <= BALUN_OP_ERFC);
}

// The type that an elementwise op other than CONVERT and BITCAST gives, from its last operand's.
balun_dtype balun_op_result(balun_op op, balun_dtype operand);

bool balun_dtype_is(balun_dtype dtype, int classes);
// The type of a complex number's parts. Any other type is its own.
balun_dtype balun_dtype_real(balun_dtype dtype);
// BALUN_C128 for 64-bit floats and their pairs, else BALUN_C64.
balun_dtype balun_dtype_complex(balun_dtype dtype);
// The type that arithmetic is done in: BALUN_F32 for 16-bit floats, else the type itself.
balun_dtype balun_dtype_computed(balun_dtype dtype);

#endif
