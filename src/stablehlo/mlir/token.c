// The parser's cursor: tokens in, and syntax errors that show the line and a caret out.
#include "stablehlo/mlir/parser.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"

enum {
  MAX_NESTING = 128,
  WINDOW_BYTES = 60, // of a long line, shown on each side of the caret
};

static bool continues_character(char c) {
  return ((unsigned char)c & 0xC0) == 0x80; // in UTF-8
}

// Appends the part of the line around `at`, and a caret under it.
static void show_line(balun_text *out, const char *line, const char *at, const char *end) {
  const char *from = at - balun_min(at - line, WINDOW_BYTES);
  while (from < at && continues_character(*from))
    from++;
  const char *to = at;
  while (to < end && *to != '\n' && *to != '\r' && to - at < WINDOW_BYTES)
    to++;
  while (to > at && to < end && continues_character(*to))
    to--;

  const char *ellipsis = from > line ? "..." : "";
  int indent = (int)strlen(ellipsis);
  balun_print(out, "\n%s", ellipsis);
  for (const char *c = from; c < to; c++) {
    balun_append(out, (unsigned char)*c < ' ' ? " " : c, 1);
    indent += c < at && !continues_character(*c);
  }
  bool clipped = to < end && *to != '\n' && *to != '\r';
  balun_print(out, "%s\n%*s^", clipped ? "..." : "", indent, "");
}

_Noreturn void balun_syntax_error(balun_mlir_source *source, const char *at, const char *format,
                                  ...) {
  char what[256];
  va_list args;
  va_start(args, format);
  vsnprintf(what, sizeof what, format, args);
  va_end(args);

  size_t number = 1, column = 1;
  const char *line = source->start;
  for (const char *c = source->start; c < at; c++) {
    column += !continues_character(*c);
    if (*c == '\n') {
      number++;
      column = 1;
      line = c + 1;
    }
  }

  balun_text message = {.arena = source->arena};
  balun_print(&message, "%s:%zu:%zu: %s", source->name, number, column, what);
  show_line(&message, line, at, source->end);
  source->fault_has_place = true;
  balun_throw(source->arena, BALUN_INVALID, "%s", message.data);
}

_Noreturn void balun_parser_expected(balun_parser *p, const char *what) {
  if (p->at == p->end)
    balun_syntax_error(p->source, p->last_end, "expected %s, but the text ends", what);
  balun_syntax_error(p->source, p->at, "expected %s", what);
}

void balun_parser_enter(balun_parser *p) {
  if (++p->depth > MAX_NESTING)
    balun_syntax_error(p->source, p->at, "expected at most %d levels of nesting", MAX_NESTING);
}

void balun_parser_leave(balun_parser *p) {
  p->depth--;
}

balun_parser balun_parser_at(balun_mlir_source *source, const char *at) {
  balun_parser p = {.source = source, .arena = source->arena, .at = at, .end = source->end};
  balun_parser_advance(&p, 0);
  return p;
}

void balun_parser_advance(balun_parser *p, size_t length) {
  p->at += length;
  p->last_end = p->at;
  for (;;) {
    char c = balun_parser_peek(p, 0);
    if (c == ' ' || c == '\n' || c == '\r' || c == '\t') {
      p->at++;
    } else if (c == '/' && balun_parser_peek(p, 1) == '/') {
      while (p->at < p->end && *p->at != '\n' && *p->at != '\r')
        p->at++;
    } else {
      return;
    }
  }
}

bool balun_parser_on_new_line(const balun_parser *p) {
  size_t gap = (size_t)(p->at - p->last_end);
  return memchr(p->last_end, '\n', gap) || memchr(p->last_end, '\r', gap);
}

static bool continues_word(char c) {
  return balun_is_letter(c) || balun_is_digit(c) || c == '.' || c == '$';
}

bool balun_parser_sees(const balun_parser *p, const char *token) {
  size_t length = 0;
  for (; token[length]; length++)
    if (balun_parser_peek(p, length) != token[length])
      return false;
  return !balun_is_letter(token[0]) || !continues_word(balun_parser_peek(p, length));
}

bool balun_parser_accept(balun_parser *p, const char *token) {
  if (!balun_parser_sees(p, token))
    return false;
  balun_parser_advance(p, strlen(token));
  return true;
}

void balun_parser_expect(balun_parser *p, const char *token) {
  if (!balun_parser_accept(p, token))
    balun_parser_expected(p, balun_format(p->arena, "'%s'", token));
}

bool balun_parser_more(balun_parser *p, int index, const char *closer) {
  if (balun_parser_accept(p, closer))
    return false;
  if (index > 0 && !balun_parser_accept(p, ","))
    balun_parser_expected(p, balun_format(p->arena, "',' or '%s'", closer));
  return true;
}

size_t balun_parser_word_length(const balun_parser *p) {
  size_t length = balun_parser_peek(p, 0) == '-' && balun_is_digit(balun_parser_peek(p, 1));
  bool is_number = balun_is_digit(balun_parser_peek(p, length));
  for (;; length++) {
    char c = balun_parser_peek(p, length);
    bool signs_exponent = is_number && (c == '+' || c == '-') && (p->at[length - 1] | 32) == 'e';
    if (!continues_word(c) && !signs_exponent)
      return length;
  }
}

static const char *take(balun_parser *p, size_t length) {
  char *copy = memcpy(BALUN_NEW(p->arena, char, length + 1), p->at, length);
  balun_parser_advance(p, length);
  return copy;
}

const char *balun_parser_word(balun_parser *p, const char *what) {
  size_t length = balun_parser_word_length(p);
  if (!length)
    balun_parser_expected(p, what);
  return take(p, length);
}

const char *balun_parser_name(balun_parser *p) {
  size_t length = 1;
  while (continues_word(balun_parser_peek(p, length)) ||
         (balun_parser_peek(p, length) == '-' && balun_parser_peek(p, length + 1) != '>'))
    length++;
  if (length == 1)
    balun_syntax_error(p->source, p->at + 1, "expected a name after '%c'", *p->at);
  return take(p, length);
}

// With both quotes. Constants make strings of many megabytes, so this leans on memchr.
static size_t string_length(balun_parser *p) {
  for (const char *quote = p->at; (quote = memchr(quote + 1, '"', (size_t)(p->end - quote - 1)));) {
    const char *escapes = quote;
    while (escapes[-1] == '\\')
      escapes--;
    if ((quote - escapes) % 2)
      continue;
    if (memchr(p->at, '\n', (size_t)(quote - p->at)))
      break;
    return (size_t)(quote - p->at) + 1;
  }
  balun_syntax_error(p->source, p->at, "expected a closing '\"' for this string");
}

const char *balun_parser_string(balun_parser *p) {
  if (!balun_parser_sees(p, "\""))
    balun_parser_expected(p, "a string");
  size_t length = string_length(p);
  char *text = BALUN_NEW(p->arena, char, length), *out = text;

  for (const char *c = p->at + 1; c < p->at + length - 1; c++) {
    if (*c != '\\') {
      *out++ = *c;
    } else if (isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
      *out++ = (char)strtol((char[]){c[1], c[2], 0}, NULL, 16);
      c += 2;
    } else {
      c++;
      *out++ = (char)(*c == 'n' ? '\n' : *c == 't' ? '\t' : *c);
    }
  }
  balun_parser_advance(p, length);
  return text;
}

int64_t balun_parser_digits(balun_parser *p, const char *what) {
  int64_t value = 0;
  size_t length = 0;
  for (; balun_is_digit(balun_parser_peek(p, length)); length++)
    value = balun_min(10 * value + (p->at[length] - '0'), BALUN_MLIR_MAX_INTEGER + 1);
  if (!length)
    balun_parser_expected(p, what);
  balun_parser_advance(p, length);
  return value;
}

// What the bulk of a large constant is made of, and none of it a bracket or a comment.
static bool is_in_number_list(char c) {
  static const bool table[256] = {
      ['0' ... '9'] = true, ['.'] = true, [','] = true, [' '] = true, ['e'] = true, ['+'] = true};
  return table[(unsigned char)c];
}

void balun_parser_skip_group(balun_parser *p) {
  const char *opener = p->at;
  size_t depth = 0;
  do {
    if (p->at == p->end)
      balun_syntax_error(p->source, opener, "expected a match for this '%c'", *opener);
    char c = *p->at;
    depth += c == '(' || c == '[' || c == '{' || c == '<';
    depth -= c == ')' || c == ']' || c == '}' || c == '>';
    bool is_arrow = c == '-' && balun_parser_peek(p, 1) == '>';
    size_t length = c == '"' ? string_length(p) : is_arrow ? 2 : 1;
    while (depth && is_in_number_list(balun_parser_peek(p, length)))
      length++;
    balun_parser_advance(p, length);
  } while (depth);
}
