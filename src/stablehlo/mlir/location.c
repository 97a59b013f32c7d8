// Parses locations, and finds in one the line that the user wrote.
//
// A location is a file and line, or a list of others with the innermost first: a call site, a
// fusion, a name or an alias. An alias may be used before it is defined, so places are found on
// demand, and each location remembers its answer, which keeps the total time linear.
#include "stablehlo/mlir/parser.h"

#include <limits.h>
#include <string.h>

#include "base/numbers.h"

enum { MAX_SEARCH_DEPTH = 2000 };

struct balun_mlir_location {
  const char *name;
  bool is_alias, searched;
  balun_mlir_place place;
  BALUN_LIST(balun_mlir_location *) parts;
};

static bool is_inside_jax(const char *file) {
  return strstr(file, "jax/_src/") || strstr(file, "jax/experimental/") ||
         strstr(file, "-packages/jax/") || strstr(file, "balun/_custom");
}

static balun_mlir_location *find_alias(balun_parser *p, const char *alias) {
  void **slot = balun_table_slot(p->arena, &p->location_aliases, alias, strlen(alias));
  if (!*slot) {
    balun_mlir_location *location = BALUN_NEW(p->arena, balun_mlir_location, 1);
    location->is_alias = true;
    *slot = location;
  }
  return *slot;
}

void balun_define_location(balun_parser *p, const char *alias, balun_mlir_location *location) {
  balun_mlir_location *named = find_alias(p, alias);
  BALUN_PUSH(p->arena, named->parts, location);
}

// What follows the file's name: `:line`, `:line:column`, and perhaps ` to line:column`.
static void parse_position(balun_parser *p, balun_mlir_location *location, const char *file) {
  int64_t line = balun_parser_digits(p, "a line number");
  if (strlen(file) < PATH_MAX && !is_inside_jax(file)) // each op there gets a copy of the name
    location->place = (balun_mlir_place){file, (int)balun_min(line, INT_MAX)};

  if (balun_parser_accept(p, ":"))
    balun_parser_digits(p, "a column number");
  if (balun_parser_accept(p, "to")) {
    if (!balun_parser_sees(p, ":"))
      balun_parser_digits(p, "a line number");
    balun_parser_expect(p, ":");
    balun_parser_digits(p, "a column number");
  }
}

static balun_mlir_location *parse_body(balun_parser *p) {
  if (balun_parser_sees(p, "#"))
    return find_alias(p, balun_parser_name(p));

  balun_mlir_location *location = BALUN_NEW(p->arena, balun_mlir_location, 1);
  balun_parser_enter(p);
  if (balun_parser_accept(p, "callsite")) {
    balun_parser_expect(p, "(");
    BALUN_PUSH(p->arena, location->parts, parse_body(p));
    balun_parser_expect(p, "at");
    BALUN_PUSH(p->arena, location->parts, parse_body(p));
    balun_parser_expect(p, ")");
  } else if (balun_parser_accept(p, "fused")) {
    if (balun_parser_sees(p, "<"))
      balun_parser_skip_group(p);
    balun_parser_expect(p, "[");
    for (int i = 0; balun_parser_more(p, i, "]"); i++)
      BALUN_PUSH(p->arena, location->parts, parse_body(p));
  } else if (balun_parser_sees(p, "\"")) {
    const char *text = balun_parser_string(p);
    if (balun_parser_accept(p, ":")) {
      parse_position(p, location, text);
    } else {
      location->name = text;
      if (balun_parser_accept(p, "(")) {
        BALUN_PUSH(p->arena, location->parts, parse_body(p));
        balun_parser_expect(p, ")");
      }
    }
  } else if (!balun_parser_accept(p, "unknown")) {
    balun_parser_expected(p, "a location");
  }
  balun_parser_leave(p);
  return location;
}

balun_mlir_location *balun_parse_location(balun_parser *p) {
  if (!balun_parser_accept(p, "loc"))
    return NULL;
  balun_parser_expect(p, "(");
  balun_mlir_location *location = parse_body(p);
  balun_parser_expect(p, ")");
  return location;
}

static balun_mlir_place search(balun_mlir_location *location, int depth) {
  if (!location->searched && depth < MAX_SEARCH_DEPTH) {
    location->searched = true; // first, in case aliases form a cycle
    BALUN_EACH (part, location->parts)
      if (!location->place.file)
        location->place = search(*part, depth + 1);
  }
  return location->place;
}

balun_mlir_place balun_mlir_user_place(balun_mlir_location *location) {
  return location ? search(location, 0) : (balun_mlir_place){0};
}

const char *balun_mlir_location_name(const balun_mlir_location *location) {
  if (location && location->is_alias && location->parts.count)
    location = location->parts.items[0];
  return location ? location->name : NULL;
}
