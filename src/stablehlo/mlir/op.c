// Parses the structure of the text: aliases, ops in the generic form, and regions. Names of values
// are resolved here, to numbers within their function, so a tree never uses an undefined value.
#include "stablehlo/mlir/parser.h"

#include <limits.h>
#include <string.h>

enum { MAX_RESULTS = 1 << 16 };

typedef struct balun_parser_scope {
  const balun_mlir_op *function;
  bool is_open;
} scope;

// The latest definition of a name: `count` values from `first`.
typedef struct definition {
  const char *name, *at;
  int first, count;
  const scope *scope;
} definition;

typedef BALUN_LIST(definition) definitions;

static bool is_visible(const balun_parser *p, const definition *d) {
  return d && d->scope->is_open && d->scope->function == p->function;
}

static int new_values(balun_parser *p, int count) {
  if (p->function->n_values > INT_MAX - count)
    balun_parser_expected(p, "fewer values in one function");
  p->function->n_values += count;
  return p->function->n_values - count;
}

static void define(balun_parser *p, definition d) {
  void **slot = balun_table_slot(p->arena, &p->values, d.name, strlen(d.name));
  if (is_visible(p, *slot))
    balun_syntax_error(p->source, d.at, "expected a new name, but %.60s is already defined",
                       d.name);
  d.scope = p->scope;
  *slot = balun_duplicate(p->arena, &d, sizeof d);
}

static const char *parse_value_name(balun_parser *p) {
  if (!balun_parser_sees(p, "%"))
    balun_parser_expected(p, "a value, such as %0");
  return balun_parser_name(p);
}

void balun_parse_operand(balun_parser *p, balun_mlir_op *op) {
  const char *at = p->at;
  const char *name = parse_value_name(p);
  const definition *d = balun_table_find(&p->values, name, strlen(name));
  if (!is_visible(p, d))
    balun_syntax_error(p->source, at, "expected a defined value, but %.60s is unknown here", name);

  int64_t number = 0;
  if (p->at == p->last_end && balun_parser_accept(p, "#"))
    number = balun_parser_digits(p, "the number of a result");
  if (number >= d->count)
    balun_syntax_error(p->source, at, "expected a result of %.60s below %d", name, d->count);
  BALUN_PUSH(p->arena, op->operands, d->first + (int)number);
}

balun_parser_argument balun_parse_argument(balun_parser *p) {
  balun_parser_argument parsed = {.at = p->at};
  parsed.name = parse_value_name(p);
  balun_parser_expect(p, ":");
  parsed.argument.type = balun_parse_type(p);
  if (balun_parser_sees(p, "{"))
    balun_parser_skip_group(p);
  parsed.argument.location = balun_parse_location(p);
  return parsed;
}

// `%a, %b:2 =`, if it comes next. Returns the number of results.
static int parse_result_names(balun_parser *p, definitions *names) {
  if (!balun_parser_sees(p, "%"))
    return 0;
  int total = 0;
  for (int i = 0; balun_parser_more(p, i, "="); i++) {
    definition d = {.at = p->at, .first = total};
    d.name = parse_value_name(p);
    int64_t count = balun_parser_accept(p, ":") ? balun_parser_digits(p, "a count of results") : 1;
    if (count < 1 || total + count > MAX_RESULTS)
      balun_syntax_error(p->source, d.at, "expected 1 to %d results", MAX_RESULTS);
    d.count = (int)count;
    total += d.count;
    BALUN_PUSH(p->arena, *names, d);
  }
  return total;
}

static void parse_generic_op(balun_parser *p, balun_mlir_op *op) {
  balun_parser_expect(p, "(");
  for (int i = 0; balun_parser_more(p, i, ")"); i++)
    balun_parse_operand(p, op);

  if (balun_parser_accept(p, "<")) {
    balun_parse_dictionary(p, &op->attributes);
    balun_parser_expect(p, ">");
  }
  if (balun_parser_accept(p, "("))
    for (int i = 0; balun_parser_more(p, i, ")"); i++)
      balun_parse_region(p, op, (balun_parser_arguments){0});
  if (balun_parser_sees(p, "{"))
    balun_parse_dictionary(p, &op->attributes);

  balun_parser_expect(p, ":");
  balun_parse_types(p);
  balun_parser_expect(p, "->");
  op->results = balun_parse_types(p);
}

static int current_line(balun_parser *p) {
  const char *newline;
  while ((newline = memchr(p->counted, '\n', (size_t)(p->at - p->counted)))) {
    p->line += p->line < INT_MAX;
    p->counted = newline + 1;
  }
  p->counted = p->at;
  return p->line;
}

static const char *parse_pretty_name(balun_parser *p) {
  if (balun_parser_accept(p, "module"))
    return "builtin.module";
  if (balun_parser_accept(p, "call"))
    return "func.call";
  if (balun_parser_accept(p, "return"))
    return "func.return";

  const char *at = p->at;
  const char *name = balun_parser_word(p, "an operation");
  if (!balun_is_letter(name[0]) || !strchr(name, '.'))
    balun_syntax_error(p->source, at, "expected an operation, such as stablehlo.add");
  return name;
}

static const balun_mlir_op *parse_op(balun_parser *p) {
  balun_mlir_op *op = BALUN_NEW(p->arena, balun_mlir_op, 1);
  op->line = current_line(p);
  op->attributes.kind = BALUN_MLIR_LIST;
  definitions names = {0};
  int n_named = parse_result_names(p, &names);

  bool is_generic = balun_parser_sees(p, "\"");
  op->name = is_generic ? balun_parser_string(p) : parse_pretty_name(p);
  balun_mlir_op *outer = p->function;
  if (strcmp(op->name, "func.func") == 0)
    p->function = op;
  if (is_generic)
    parse_generic_op(p, op);
  else
    balun_parse_pretty_op(p, op, n_named);
  p->function = outer;
  op->location = balun_parse_location(p);

  if (names.count && n_named != op->results.count)
    balun_syntax_error(p->source, names.items[0].at, "expected names for %d results, not %d",
                       op->results.count, n_named);
  op->first_result = new_values(p, op->results.count);
  BALUN_EACH (name, names) {
    name->first += op->first_result;
    define(p, *name);
  }
  return op;
}

static scope *open_scope(balun_parser *p) {
  scope *opened = BALUN_NEW(p->arena, scope, 1);
  *opened = (scope){.function = p->function, .is_open = true};
  return opened;
}

void balun_parse_region(balun_parser *p, balun_mlir_op *op, balun_parser_arguments arguments) {
  balun_parser_enter(p);
  balun_parser_expect(p, "{");
  if (balun_parser_sees(p, "^")) {
    balun_parser_name(p);
    if (balun_parser_accept(p, "("))
      for (int i = 0; balun_parser_more(p, i, ")"); i++)
        BALUN_PUSH(p->arena, arguments, balun_parse_argument(p));
    balun_parser_expect(p, ":");
  }

  scope *outer = p->scope;
  p->scope = open_scope(p);
  balun_mlir_region *region = BALUN_NEW(p->arena, balun_mlir_region, 1);
  BALUN_EACH (parsed, arguments) {
    parsed->argument.value = new_values(p, 1);
    define(p, (definition){parsed->name, parsed->at, parsed->argument.value, 1, NULL});
    BALUN_PUSH(p->arena, region->arguments, parsed->argument);
  }

  while (!balun_parser_accept(p, "}")) {
    if (p->at == p->end)
      balun_parser_expected(p, "'}'");
    BALUN_PUSH(p->arena, region->ops, parse_op(p));
  }
  p->scope->is_open = false;
  p->scope = outer;
  BALUN_PUSH(p->arena, op->regions, region);
  balun_parser_leave(p);
}

static void parse_alias(balun_parser *p) {
  const char *name = balun_parser_name(p);
  balun_parser_expect(p, "=");
  if (balun_parser_sees(p, "loc")) {
    balun_define_location(p, name, balun_parse_location(p));
    return;
  }
  bool is_type = name[0] == '!';
  void *value = is_type ? (void *)balun_parse_type(p) : balun_parse_attribute(p, true);
  balun_table *aliases = is_type ? &p->type_aliases : &p->attribute_aliases;
  *balun_table_slot(p->arena, aliases, name, strlen(name)) = value;
}

static void refuse_other_formats(balun_parser *p) {
  if (balun_parser_sees(p, "ML\xEFR"))
    balun_throw(p->arena, BALUN_UNSUPPORTED, "%s is MLIR bytecode; only the text form is supported",
                p->source->name);
  if (balun_parser_sees(p, "\xFF\xFE") || balun_parser_sees(p, "\xFE\xFF"))
    balun_throw(p->arena, BALUN_INVALID, "%s is in UTF-16 or UTF-32; save it as UTF-8",
                p->source->name);
}

const balun_mlir_region *balun_mlir_parse(balun_mlir_source *source) {
  if (source->end - source->start >= 3 && memcmp(source->start, "\xEF\xBB\xBF", 3) == 0)
    source->start += 3;
  balun_parser p = balun_parser_at(source, source->start);
  refuse_other_formats(&p);
  p.counted = source->start;
  p.line = 1;
  p.function = BALUN_NEW(p.arena, balun_mlir_op, 1); // owns the values outside any function
  p.scope = open_scope(&p);

  balun_mlir_region *top = BALUN_NEW(p.arena, balun_mlir_region, 1);
  while (p.at < p.end) {
    if (balun_parser_sees(&p, "#") || balun_parser_sees(&p, "!"))
      parse_alias(&p);
    else if (balun_parser_sees(&p, "{-#"))
      balun_parser_skip_group(&p); // resources
    else
      BALUN_PUSH(p.arena, top->ops, parse_op(&p));
  }
  return top;
}
