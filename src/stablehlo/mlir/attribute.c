// Parses attributes into words, strings and lists. Those of other dialects, and those of StableHLO
// that do not bear on a result, are skipped by matching their brackets.
#include "stablehlo/mlir/parser.h"

#include <string.h>

bool balun_is_among(const char *name, const char *names) {
  size_t length = strlen(name);
  for (;;) {
    size_t span = strcspn(names, "|");
    if (span == length && memcmp(names, name, length) == 0)
      return true;
    if (!names[span])
      return false;
    names += span + 1;
  }
}

static const balun_mlir_attribute *find_item(const balun_mlir_attribute *list, const char *names) {
  BALUN_EACH (item, list->items)
    if ((*item)->name && balun_is_among((*item)->name, names))
      return *item;
  return NULL;
}

const balun_mlir_attribute *balun_mlir_find(const balun_mlir_attribute *dictionary,
                                            const char *names) {
  const balun_mlir_attribute *found = find_item(dictionary, names);
  BALUN_EACH (item, dictionary->items)
    if (!found && (*item)->kind == BALUN_MLIR_FIELDS)
      found = find_item(*item, names);
  return found;
}

static balun_mlir_attribute *new_attribute(balun_parser *p, balun_mlir_kind kind) {
  balun_mlir_attribute *attribute = BALUN_NEW(p->arena, balun_mlir_attribute, 1);
  *attribute = (balun_mlir_attribute){.kind = kind, .at = p->at};
  return attribute;
}

bool balun_parser_sees_assignment(const balun_parser *p) {
  if (!balun_is_letter(balun_parser_peek(p, 0)))
    return false;
  balun_parser ahead = *p;
  balun_parser_advance(&ahead, balun_parser_word_length(p));
  return balun_parser_sees(&ahead, "=");
}

void balun_parse_dictionary(balun_parser *p, balun_mlir_attribute *dictionary) {
  balun_parser_expect(p, "{");
  for (int i = 0; balun_parser_more(p, i, "}"); i++) {
    const char *name = balun_parser_sees(p, "\"") ? balun_parser_string(p)
                                                  : balun_parser_word(p, "an attribute's name");
    balun_mlir_attribute *entry = balun_parser_accept(p, "=") ? balun_parse_attribute(p, true)
                                                              : new_attribute(p, BALUN_MLIR_OPAQUE);
    entry->name = name;
    BALUN_PUSH(p->arena, dictionary->items, entry);
  }
}

static void parse_items(balun_parser *p, balun_mlir_attribute *list, const char *closer) {
  for (int i = 0; balun_parser_more(p, i, closer); i++)
    BALUN_PUSH(p->arena, list->items, balun_parse_attribute(p, true));
}

static balun_mlir_attribute *parse_list(balun_parser *p) {
  balun_mlir_attribute *list = new_attribute(p, BALUN_MLIR_LIST);
  balun_parser_expect(p, "[");
  parse_items(p, list, "]");
  return list;
}

static bool accept_link(balun_parser *p) {
  return balun_parser_accept(p, "x") || balun_parser_accept(p, "->");
}

// One list, or a list of those in `[0] x [1]` or `[b, f]x[i, o]->[b, f]`.
static balun_mlir_attribute *parse_lists(balun_parser *p) {
  balun_mlir_attribute *chain = new_attribute(p, BALUN_MLIR_LIST);
  balun_mlir_attribute *first = parse_list(p);
  BALUN_PUSH(p->arena, chain->items, first);
  while (accept_link(p))
    BALUN_PUSH(p->arena, chain->items, parse_list(p));
  return chain->items.count == 1 ? first : chain;
}

static balun_mlir_attribute *parse_word(balun_parser *p) {
  balun_mlir_attribute *word = new_attribute(p, BALUN_MLIR_WORD);
  word->text = balun_parser_word(p, "an attribute");
  return word;
}

// A number with its type, or a range such as `0:8:2`.
static balun_mlir_attribute *parse_typed_number(balun_parser *p) {
  balun_mlir_attribute *first = parse_word(p);
  if (!balun_parser_accept(p, ":"))
    return first;
  if (balun_is_letter(balun_parser_peek(p, 0))) {
    balun_parser_word(p, "a type");
    return first;
  }

  balun_mlir_attribute *range = new_attribute(p, BALUN_MLIR_LIST);
  BALUN_PUSH(p->arena, range->items, first);
  do
    BALUN_PUSH(p->arena, range->items, parse_word(p));
  while (balun_parser_accept(p, ":"));
  return range;
}

static balun_mlir_attribute *parse_array(balun_parser *p) {
  balun_mlir_attribute *list = new_attribute(p, BALUN_MLIR_LIST);
  balun_parser_expect(p, "<");
  balun_parser_word(p, "an element type");
  balun_parser_accept(p, ":");
  parse_items(p, list, ">");
  return list;
}

// `dense<...> : type` after its keyword, or another kind of elements, which stays opaque.
static balun_mlir_attribute *parse_elements(balun_parser *p, balun_mlir_kind kind) {
  balun_mlir_attribute *elements = new_attribute(p, kind);
  if (!balun_parser_sees(p, "<"))
    balun_parser_expected(p, "'<'");
  balun_parser_skip_group(p);
  balun_parser_expect(p, ":");
  elements->type = balun_parse_type(p);
  return elements;
}

static balun_mlir_attribute *parse_fields(balun_parser *p) {
  balun_mlir_attribute *fields = new_attribute(p, BALUN_MLIR_FIELDS);
  balun_parser_expect(p, "<");
  while (!balun_parser_accept(p, ">")) {
    const char *name = balun_parser_word(p, "a field's name or '>'");
    balun_parser_expect(p, "=");
    balun_mlir_attribute *field = balun_parse_attribute(p, false);
    field->name = name;
    BALUN_PUSH(p->arena, fields->items, field);
    balun_parser_accept(p, ",");
  }
  return fields;
}

// An attribute that starts with '#': an alias, or one that a dialect defines.
static balun_mlir_attribute *parse_dialect_attribute(balun_parser *p) {
  const char *name = balun_parser_name(p);
  const balun_mlir_attribute *alias = balun_table_find(&p->attribute_aliases, name, strlen(name));
  if (alias)
    return balun_duplicate(p->arena, alias, sizeof *alias);
  if (balun_is_among(name, "#stablehlo.dot|#stablehlo.gather|#stablehlo.scatter|#chlo.ragged_dot"))
    return parse_fields(p);

  if (balun_is_among(name, "#stablehlo|#stablehlo.conv")) {
    balun_parser_expect(p, "<");
    if (!balun_parser_sees(p, "["))
      balun_parser_word(p, "the name of an enumeration");
    balun_mlir_attribute *value = balun_parse_attribute(p, false);
    balun_parser_expect(p, ">");
    return value;
  }

  balun_mlir_attribute *opaque = new_attribute(p, BALUN_MLIR_OPAQUE);
  if (balun_parser_sees(p, "<"))
    balun_parser_skip_group(p);
  return opaque;
}

static balun_mlir_attribute *parse_string(balun_parser *p) {
  balun_mlir_attribute *string = new_attribute(p, BALUN_MLIR_STRING);
  if (balun_parser_sees(p, "@\""))
    balun_parser_advance(p, 1);
  string->text = balun_parser_sees(p, "@") ? balun_parser_name(p) + 1 : balun_parser_string(p);
  return string;
}

// A keyword, or something opaque that starts with one, such as a type or a location.
static balun_mlir_attribute *parse_keyword(balun_parser *p) {
  if (balun_parser_accept(p, "array"))
    return parse_array(p);
  if (balun_parser_accept(p, "dense"))
    return parse_elements(p, BALUN_MLIR_DENSE);
  if (balun_parser_accept(p, "dense_resource") || balun_parser_accept(p, "sparse"))
    return parse_elements(p, BALUN_MLIR_OPAQUE);
  if (balun_parse_location(p))
    return new_attribute(p, BALUN_MLIR_OPAQUE);

  balun_mlir_attribute *word = parse_word(p);
  if (p->at == p->last_end && balun_parser_sees(p, "<")) {
    balun_parser_skip_group(p);
    word->kind = BALUN_MLIR_OPAQUE;
  }
  return word;
}

static balun_mlir_attribute *parse_any(balun_parser *p, bool typed) {
  char first = balun_parser_peek(p, 0);
  if (first == '[')
    return parse_lists(p);
  if (first == '#')
    return parse_dialect_attribute(p);
  if (first == '"' || first == '@')
    return parse_string(p);
  if (balun_is_letter(first))
    return parse_keyword(p);
  if (balun_is_digit(first) || first == '-')
    return typed ? parse_typed_number(p) : parse_word(p);

  balun_mlir_attribute *attribute = new_attribute(p, BALUN_MLIR_OPAQUE);
  if (first == '{') {
    attribute->kind = BALUN_MLIR_LIST;
    balun_parse_dictionary(p, attribute);
  } else if (first == '<') {
    balun_parser_skip_group(p);
  } else if (first == '(' || first == '!') {
    balun_parse_types(p);
    if (balun_parser_accept(p, "->"))
      balun_parse_types(p);
  } else {
    balun_parser_expected(p, "an attribute");
  }
  return attribute;
}

balun_mlir_attribute *balun_parse_attribute(balun_parser *p, bool typed) {
  balun_parser_enter(p);
  balun_mlir_attribute *attribute = parse_any(p, typed);
  balun_parser_leave(p);
  return attribute;
}
