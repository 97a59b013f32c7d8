// What the files of the MLIR parser share. There is no separate lexer, because MLIR's tokens depend
// on their context (2x3xf32). The cursor always rests on the start of a token: whatever consumes
// one also skips the blanks and comments after it.
#ifndef BALUN_STABLEHLO_MLIR_PARSER_H
#define BALUN_STABLEHLO_MLIR_PARSER_H

#include "stablehlo/mlir/tree.h"

typedef struct balun_parser {
  balun_mlir_source *source;
  balun_arena *arena;
  const char *at, *end;
  const char *last_end; // of the token before the cursor
  int depth;
  balun_table type_aliases, attribute_aliases, location_aliases;

  // For ops alone:
  balun_table values;
  struct balun_parser_scope *scope;
  balun_mlir_op *function;
  const char *counted; // lines are counted up to here
  int line;
} balun_parser;

// ---- Tokens

balun_parser balun_parser_at(balun_mlir_source *source, const char *at);
_Noreturn void balun_parser_expected(balun_parser *p, const char *what);

// Brackets everything that recurses.
void balun_parser_enter(balun_parser *p);
void balun_parser_leave(balun_parser *p);

static inline bool balun_is_digit(char c) {
  return c >= '0' && c <= '9';
}

static inline bool balun_is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

// The character `ahead` of the cursor, or 0 past the end.
static inline char balun_parser_peek(const balun_parser *p, size_t ahead) {
  return ahead < (size_t)(p->end - p->at) ? p->at[ahead] : '\0';
}

void balun_parser_advance(balun_parser *p, size_t length);
bool balun_parser_on_new_line(const balun_parser *p);

// A token is punctuation or a whole word.
bool balun_parser_sees(const balun_parser *p, const char *token);
bool balun_parser_accept(balun_parser *p, const char *token);
void balun_parser_expect(balun_parser *p, const char *token);

// Drives a list that commas separate: for (int i = 0; balun_parser_more(p, i, "]"); i++).
bool balun_parser_more(balun_parser *p, int index, const char *closer);

// The length of the word or number at the cursor, which may be 0.
size_t balun_parser_word_length(const balun_parser *p);
const char *balun_parser_word(balun_parser *p, const char *what);
// A name after its sigil, one of % ^ # ! @, which is part of the result.
const char *balun_parser_name(balun_parser *p);
const char *balun_parser_string(balun_parser *p);
// Decimal digits, saturating above BALUN_MLIR_MAX_INTEGER.
int64_t balun_parser_digits(balun_parser *p, const char *what);
// From an opening bracket to its match.
void balun_parser_skip_group(balun_parser *p);

// ---- Phrases

const balun_mlir_type *balun_parse_type(balun_parser *p);
// One type, or any number of them in parentheses.
balun_mlir_types balun_parse_types(balun_parser *p);

// A number's type, as in `1 : i64`, is consumed only if `typed` is set.
balun_mlir_attribute *balun_parse_attribute(balun_parser *p, bool typed);
// Adds the entries of `{...}` to `dictionary`.
void balun_parse_dictionary(balun_parser *p, balun_mlir_attribute *dictionary);
// Whether `word =` comes next.
bool balun_parser_sees_assignment(const balun_parser *p);

// Parses `loc(...)` if it comes next, else returns NULL.
balun_mlir_location *balun_parse_location(balun_parser *p);
void balun_define_location(balun_parser *p, const char *alias, balun_mlir_location *location);

// The name of a value that is not yet in scope, and its place in the text.
typedef struct balun_parser_argument {
  const char *name, *at;
  balun_mlir_argument argument;
} balun_parser_argument;

typedef BALUN_LIST(balun_parser_argument) balun_parser_arguments;

// `%name: type`, with any attributes and location.
balun_parser_argument balun_parse_argument(balun_parser *p);
void balun_parse_operand(balun_parser *p, balun_mlir_op *op);
// Adds `{...}` to the op's regions. Its arguments are those given, or those of its label.
void balun_parse_region(balun_parser *p, balun_mlir_op *op, balun_parser_arguments arguments);
// All that follows the op's name in its pretty form, up to its location.
void balun_parse_pretty_op(balun_parser *p, balun_mlir_op *op, int n_results);

#endif
