// Parses the pretty forms of ops into the same tree as the generic form.
//
// Every op defines its own, but nearly all are one loose pattern: operands, bare attributes and
// `name = attribute` pairs in any order, then a colon and types. So an op that Balun has never
// heard of still parses, and can be refused by name. The few others have a function each.
#include "stablehlo/mlir/parser.h"

#include <string.h>

static void add_attribute(balun_parser *p, balun_mlir_op *op, const char *name,
                          balun_mlir_attribute *attribute) {
  attribute->name = name;
  BALUN_PUSH(p->arena, op->attributes.items, attribute);
}

static void parse_keyword_attributes(balun_parser *p, balun_mlir_op *op) {
  if (balun_parser_accept(p, "attributes"))
    balun_parse_dictionary(p, &op->attributes);
}

static balun_mlir_types parse_bare_types(balun_parser *p) {
  balun_mlir_types types = {0};
  do
    BALUN_PUSH(p->arena, types, balun_parse_type(p));
  while (balun_parser_accept(p, ","));
  return types;
}

// What follows the colon. Without an arrow, the results have the last types of the list.
static void parse_signature(balun_parser *p, balun_mlir_op *op, int n_results) {
  balun_mlir_types types = balun_parser_sees(p, "(") ? balun_parse_types(p) : parse_bare_types(p);
  if (balun_parser_accept(p, "->")) {
    op->results = balun_parse_types(p);
    return;
  }
  for (int i = types.count > n_results ? types.count - n_results : 0; i < types.count; i++)
    BALUN_PUSH(p->arena, op->results, types.items[i]);
}

// ---- The loose pattern

typedef struct loose_form {
  int parentheses, n_unnamed;
  bool after_comma;
  balun_parser_arguments arguments; // of a region that is yet to come
  const balun_mlir_type *constant_type;
} loose_form;

// An op without types ends with its line, unless the next line can only be more of it.
static bool loose_form_ends(const balun_parser *p, const loose_form *form) {
  if (p->at == p->end || balun_parser_sees(p, "}") || balun_parser_sees(p, "loc"))
    return true;
  if (form->parentheses || form->after_comma || !balun_parser_on_new_line(p))
    return false;
  char next = *p->at;
  if (balun_is_letter(next))
    return !balun_parser_sees_assignment(p) && !balun_parser_sees(p, "dense");
  return next == '%' || next == '"' || next == '#' || next == '!';
}

static bool sees_argument(const balun_parser *p) {
  balun_parser ahead = *p;
  balun_parser_name(&ahead);
  return balun_parser_sees(&ahead, ":");
}

static bool sees_region(const balun_parser *p, const loose_form *form) {
  balun_parser ahead = *p;
  return balun_parser_accept(&ahead, "{") &&
         (form->arguments.count || balun_parser_sees(&ahead, "^") ||
          balun_parser_sees(&ahead, "%"));
}

static void parse_loose_attribute(balun_parser *p, balun_mlir_op *op, loose_form *form) {
  const char *name;
  if (balun_parser_sees_assignment(p)) {
    name = balun_parser_word(p, "a name");
    balun_parser_expect(p, "=");
  } else {
    name = balun_format(p->arena, "%d", form->n_unnamed++);
  }

  balun_mlir_attribute *attribute = balun_parse_attribute(p, false);
  if (strcmp(name, "window") == 0 && attribute->kind == BALUN_MLIR_LIST)
    attribute->kind = BALUN_MLIR_FIELDS;
  if (attribute->type)
    form->constant_type = attribute->type;
  add_attribute(p, op, name, attribute);
}

static void parse_loose_item(balun_parser *p, balun_mlir_op *op, loose_form *form) {
  form->after_comma = balun_parser_accept(p, ",") || balun_parser_accept(p, "=");
  if (form->after_comma)
    return;

  if (balun_parser_accept(p, "(")) {
    form->parentheses++;
  } else if (form->parentheses && balun_parser_accept(p, ")")) {
    form->parentheses--;
  } else if (balun_parser_sees(p, "%")) {
    if (form->parentheses && sees_argument(p))
      BALUN_PUSH(p->arena, form->arguments, balun_parse_argument(p));
    else
      balun_parse_operand(p, op);
  } else if (sees_region(p, form)) {
    balun_parse_region(p, op, form->arguments);
    form->arguments = (balun_parser_arguments){0};
  } else if (balun_parser_sees(p, "{")) {
    balun_parse_dictionary(p, &op->attributes);
  } else {
    parse_loose_attribute(p, op, form);
  }
}

static void parse_loose_form(balun_parser *p, balun_mlir_op *op, int n_results) {
  loose_form form = {0};
  while (!balun_parser_sees(p, ":") && !loose_form_ends(p, &form))
    parse_loose_item(p, op, &form);
  if (form.parentheses)
    balun_parser_expected(p, "')'");
  if (form.after_comma)
    balun_parser_expected(p, "an operand or an attribute");

  if (balun_parser_accept(p, ":"))
    parse_signature(p, op, n_results);
  else if (form.constant_type && n_results)
    BALUN_PUSH(p->arena, op->results, form.constant_type);
  else if (n_results)
    balun_syntax_error(p->source, p->last_end, "expected ':' and the result's type");
}

// ---- Forms of their own

static void parse_module(balun_parser *p, balun_mlir_op *op) {
  if (balun_parser_sees(p, "@"))
    add_attribute(p, op, "sym_name", balun_parse_attribute(p, false));
  parse_keyword_attributes(p, op);
  balun_parse_region(p, op, (balun_parser_arguments){0});
}

// Keeps the results' attributes as the generic form does. The body's last op gives their types.
static void parse_function_results(balun_parser *p, balun_mlir_op *op) {
  if (!balun_parser_accept(p, "(")) {
    balun_parse_type(p);
    return;
  }
  balun_mlir_attribute *list = BALUN_NEW(p->arena, balun_mlir_attribute, 1);
  list->kind = BALUN_MLIR_LIST;
  for (int i = 0; balun_parser_more(p, i, ")"); i++) {
    balun_parse_type(p);
    balun_mlir_attribute *dictionary = BALUN_NEW(p->arena, balun_mlir_attribute, 1);
    dictionary->kind = BALUN_MLIR_LIST;
    if (balun_parser_sees(p, "{"))
      balun_parse_dictionary(p, dictionary);
    BALUN_PUSH(p->arena, list->items, dictionary);
  }
  add_attribute(p, op, "res_attrs", list);
}

static void parse_function(balun_parser *p, balun_mlir_op *op) {
  if (balun_is_letter(balun_parser_peek(p, 0)))
    add_attribute(p, op, "sym_visibility", balun_parse_attribute(p, false));
  if (!balun_parser_sees(p, "@"))
    balun_parser_expected(p, "a function's name, such as @main");
  add_attribute(p, op, "sym_name", balun_parse_attribute(p, false));

  balun_parser_arguments arguments = {0};
  balun_parser_expect(p, "(");
  for (int i = 0; balun_parser_more(p, i, ")"); i++) {
    if (balun_parser_sees(p, "tensor"))
      balun_parse_type(p); // of a function without a body
    else
      BALUN_PUSH(p->arena, arguments, balun_parse_argument(p));
  }
  if (balun_parser_accept(p, "->"))
    parse_function_results(p, op);

  parse_keyword_attributes(p, op);
  if (arguments.count || balun_parser_sees(p, "{"))
    balun_parse_region(p, op, arguments);
}

// (%carry = %initial, ...) : types cond {...} do {...}
static void parse_while(balun_parser *p, balun_mlir_op *op) {
  balun_parser_arguments carries = {0};
  balun_parser_expect(p, "(");
  for (int i = 0; balun_parser_more(p, i, ")"); i++) {
    balun_parser_argument carry = {.at = p->at};
    if (!balun_parser_sees(p, "%"))
      balun_parser_expected(p, "a name for the carried value");
    carry.name = balun_parser_name(p);
    carry.argument.location = balun_parse_location(p);
    BALUN_PUSH(p->arena, carries, carry);
    balun_parser_expect(p, "=");
    balun_parse_operand(p, op);
  }

  const char *at = p->at;
  if (balun_parser_accept(p, ":"))
    op->results = parse_bare_types(p);
  if (op->results.count != carries.count)
    balun_syntax_error(p->source, at, "expected ':' and %d types", carries.count);
  for (int i = 0; i < carries.count; i++)
    carries.items[i].argument.type = op->results.items[i];

  parse_keyword_attributes(p, op);
  balun_parser_expect(p, "cond");
  balun_parse_region(p, op, carries);
  balun_parser_expect(p, "do");
  balun_parse_region(p, op, carries);
}

// The text pairs the two arguments of each input; the region takes all the first ones first.
static void parse_reducer(balun_parser *p, balun_mlir_op *op) {
  balun_parser_arguments firsts = {0}, seconds = {0};
  balun_parser_expect(p, "reducer");
  while (balun_parser_accept(p, "(")) {
    BALUN_PUSH(p->arena, firsts, balun_parse_argument(p));
    balun_parser_expect(p, ",");
    BALUN_PUSH(p->arena, seconds, balun_parse_argument(p));
    balun_parser_expect(p, ")");
  }
  BALUN_EACH (second, seconds)
    BALUN_PUSH(p->arena, firsts, *second);
  balun_parse_region(p, op, firsts);
}

// (%input init: %initial), ... [applies op] across dimensions = [...] : types [reducer ...]
static void parse_reduce(balun_parser *p, balun_mlir_op *op) {
  balun_mlir_op initials = {0};
  do {
    balun_parser_expect(p, "(");
    balun_parse_operand(p, op);
    balun_parser_expect(p, "init");
    balun_parser_expect(p, ":");
    balun_parse_operand(p, &initials);
    balun_parser_expect(p, ")");
  } while (balun_parser_accept(p, ","));
  BALUN_EACH (initial, initials.operands)
    BALUN_PUSH(p->arena, op->operands, *initial);

  bool is_compact = balun_parser_accept(p, "applies");
  if (is_compact)
    add_attribute(p, op, "applies", balun_parse_attribute(p, false));
  balun_parser_expect(p, "across");
  balun_parser_expect(p, "dimensions");
  balun_parser_expect(p, "=");
  add_attribute(p, op, "dimensions", balun_parse_attribute(p, false));
  if (balun_parser_sees(p, "{"))
    balun_parse_dictionary(p, &op->attributes);

  balun_parser_expect(p, ":");
  parse_signature(p, op, initials.operands.count);
  if (!is_compact)
    parse_reducer(p, op);
}

void balun_parse_pretty_op(balun_parser *p, balun_mlir_op *op, int n_results) {
  if (strcmp(op->name, "builtin.module") == 0)
    parse_module(p, op);
  else if (strcmp(op->name, "func.func") == 0)
    parse_function(p, op);
  else if (strcmp(op->name, "stablehlo.while") == 0)
    parse_while(p, op);
  else if (strcmp(op->name, "stablehlo.reduce") == 0)
    parse_reduce(p, op);
  else
    parse_loose_form(p, op, n_results);
}
