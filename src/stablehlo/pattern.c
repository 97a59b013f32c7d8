// Recognizes what a region computes, by matching its ops against a small expression in text.
// The pattern bounds the work, whatever the size of the region.
#include "stablehlo/lower.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
  const char *name;
  balun_function function;
} combiners[] = {
    {"add", BALUN_ADD},         {"multiply", BALUN_MULTIPLY}, {"minimum", BALUN_MINIMUM},
    {"maximum", BALUN_MAXIMUM}, {"and", BALUN_AND},           {"or", BALUN_OR},
    {"xor", BALUN_XOR},
};

static const char *without_dialect(const char *name) {
  static const char prefix[] = "stablehlo.";
  return strncmp(name, prefix, strlen(prefix)) == 0 ? name + strlen(prefix) : "";
}

// A comparison goes by its direction, unless it asks for the total order.
static const char *pattern_name(const balun_mlir_op *op) {
  const char *name = without_dialect(op->name);
  if (strcmp(name, "compare") != 0)
    return name;
  const balun_mlir_attribute *type = balun_mlir_find(&op->attributes, "compare_type|1");
  if (type && type->text && strcmp(type->text, "TOTALORDER") == 0)
    return name;
  const balun_mlir_attribute *direction =
      balun_mlir_find(&op->attributes, "comparison_direction|0");
  return direction && direction->text ? direction->text : name;
}

static int compare_first_result(const void *value, const void *op) {
  return *(const int *)value - (*(const balun_mlir_op *const *)op)->first_result;
}

// Consumes the expression at *pattern if `value` matches it.
static bool match(const balun_mlir_region *region, int value, const char **pattern) {
  if (**pattern >= '0' && **pattern <= '9') {
    long number = strtol(*pattern, (char **)pattern, 10);
    return number < region->arguments.count && region->arguments.items[number].value == value;
  }

  const balun_mlir_op **op = bsearch(&value, region->ops.items, (size_t)region->ops.count,
                                     sizeof(void *), compare_first_result);
  if (!op || (*op)->results.count != 1)
    return false;
  const char *name = pattern_name(*op);
  size_t length = strcspn(*pattern, "(");
  if (strlen(name) != length || memcmp(name, *pattern, length) != 0)
    return false;

  *pattern += length;
  BALUN_EACH (operand, (*op)->operands)
    if (*(*pattern)++ == ')' || !match(region, *operand, pattern))
      return false;
  return *(*pattern)++ == ')';
}

bool balun_region_matches(const balun_site *s, int number, const char *pattern) {
  const balun_mlir_region *region = balun_site_region(s, 0);
  if (!region->ops.count)
    return false;
  const balun_mlir_op *end = region->ops.items[region->ops.count - 1];
  return number < end->operands.count && match(region, end->operands.items[number], &pattern);
}

static bool combines(const balun_site *s, int number, const char *name, int first, int second) {
  char pattern[64];
  snprintf(pattern, sizeof pattern, "%s(%d,%d)", name, first, second);
  return balun_region_matches(s, number, pattern);
}

bool balun_region_combiner(const balun_site *s, int number, int count, balun_function *combiner) {
  const char *applied = balun_site_has(s, "applies") ? balun_site_text(s, "applies") : NULL;
  for (int i = 0; i < BALUN_COUNT(combiners); i++) {
    const char *name = combiners[i].name;
    *combiner = combiners[i].function;
    if (applied ? strcmp(without_dialect(applied), name) == 0
                : combines(s, number, name, number, count + number) ||
                      combines(s, number, name, count + number, number))
      return true;
  }
  if (applied)
    balun_site_refuse(s, "applying %.60s", applied);
  return false;
}
