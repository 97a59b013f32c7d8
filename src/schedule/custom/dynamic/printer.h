// Prints a dynamic tape as source, step for step.
//
// The kernel IR reasons about static loops, and lets values float out of them. A dynamic tape's
// author has already chosen what happens where, so its steps keep their order, and the device's
// compiler does the rest. On a CPU, uniform values are scalars and the others are vectors.
#ifndef BALUN_SCHEDULE_CUSTOM_DYNAMIC_PRINTER_H
#define BALUN_SCHEDULE_CUSTOM_DYNAMIC_PRINTER_H

#include "kernel/dialect.h"
#include "schedule/custom/custom.h"

// An expression in the kernel's source.
typedef struct balun_phrase {
  const char *text;
  balun_dtype dtype;
  bool is_vector;
} balun_phrase;

typedef struct balun_interval {
  int64_t low, high;
} balun_interval;

typedef struct balun_printed_step {
  balun_interval range;       // of an int32
  const balun_buffer *buffer; // that it declares, or in which threads share a reduction
  bool is_run;       // a vector that rises by one from a scalar, which is printed beside it
  bool is_positive;  // a pair that is known to be, or to be zero
  balun_ref reached; // the access that last worked out a ring's address, or 0
} balun_printed_step;

typedef struct balun_tape_printer {
  balun_kernel *k; // only its head: name, lanes and buffers
  const balun_tape_step *steps;
  balun_printed_step *of;
  bool has_vectors;
  int private_vectors;        // that the longest block with private arrays or rings takes
  balun_text text, functions; // the kernel itself, and all that comes before it
  int indent;

  bool is_parallel;   // inside a parallel block
  bool is_unguarded;  // which spare threads run too
  bool has_waited;    // for the kernel before this one, on every path to here
  const char *is_due; // in a loop that takes a step even if it has none: whether this one counts
  bool owes_barrier;  // since a uniform load that a later store must not overtake
} balun_tape_printer;

#define BALUN_WORDS(p, ...) balun_format((p)->k->arena, __VA_ARGS__)
#define BALUN_LINE(p, ...) \
  balun_print(&(p)->text, "%*s%s\n", 2 * (p)->indent, "", BALUN_WORDS(p, __VA_ARGS__))

// ---- Values

void balun_find_ranges(balun_tape_printer *p, int n_steps);

// The type of a variable that holds the phrase.
const char *balun_phrase_type(const balun_tape_printer *p, balun_phrase x);

balun_phrase balun_phrase_of(const balun_tape_printer *p, balun_ref at);
balun_phrase balun_phrase_literal(const balun_tape_printer *p, balun_dtype dtype,
                                  balun_element value);
// On a CPU, a vector; else the phrase as it is.
balun_phrase balun_phrase_spread(const balun_tape_printer *p, balun_phrase x);
// The preludes' words take vectors, so a CPU's scalars go through the first lane of one.
balun_phrase balun_phrase_in_words(const balun_tape_printer *p, const char *text, balun_dtype dtype,
                                   bool is_vector);

balun_phrase balun_phrase_apply(const balun_tape_printer *p, balun_op op, balun_phrase x,
                                balun_phrase y);
balun_phrase balun_phrase_select(const balun_tape_printer *p, balun_phrase condition,
                                 balun_phrase if_true, balun_phrase if_false);
balun_phrase balun_phrase_convert(const balun_tape_printer *p, balun_phrase x, balun_dtype dtype);

// Prints the constant that is a step's value.
void balun_print_value(balun_tape_printer *p, balun_ref at, balun_phrase value);
void balun_print_computation(balun_tape_printer *p, balun_ref at);
void balun_print_pair(balun_tape_printer *p, balun_ref at);

// ---- Memory

void balun_print_buffer(balun_tape_printer *p, balun_ref at);
void balun_print_load(balun_tape_printer *p, balun_ref at);
void balun_print_store(balun_tape_printer *p, balun_ref at);
void balun_print_ring(balun_tape_printer *p, balun_ref at);
void balun_print_ring_access(balun_tape_printer *p, balun_ref at);
// On a CPU, what a parallel block's rings need before it runs, or after.
void balun_print_ring_ends(balun_tape_printer *p, balun_ref block, bool has_run);

// ---- Blocks that are functions

bool balun_is_better_apart(const balun_tape_printer *p, balun_ref block);
// Prints a call, and has `print` print the parallel block in the function that is called.
void balun_print_apart(balun_tape_printer *p, balun_ref block,
                       void (*print)(balun_tape_printer *p, balun_ref block));

#endif
