// Local regions that a single lane holds. Each is a table of values, so a read is a choice among
// them and a write changes every entry that it could hit.
#include "base/numbers.h"
#include "schedule/lower/lower.h"

int64_t balun_register_count(const balun_region *region) {
  return balun_box_elements(region->box, region->array->digits.count);
}

static const balun_index *place_in_table(balun_lowering *l, const balun_region *region,
                                         const balun_index *const *at,
                                         const balun_index *const *written,
                                         const balun_index **inside) {
  const balun_index *digits[BALUN_MAX_RANK], *place = balun_index_constant(l->k->pool, 0);
  balun_digits_in_box(l, region, at, written, digits);
  for (int d = 0; d < region->array->digits.count; d++) {
    if (region->box[d].extent > 1)
      place = balun_index_add_scaled(digits[d], place, region->box[d].extent);
    *inside = balun_index_mul(*inside, balun_index_within(digits[d], region->box[d].extent));
  }
  return place;
}

balun_value balun_read_registers(balun_lowering *l, int number, const balun_index *const *at) {
  const balun_region *region = l->footprint->regions.items[number];
  const balun_index *inside = balun_index_constant(l->k->pool, 1);
  return balun_pick_among(l->k, place_in_table(l, region, at, NULL, &inside),
                          balun_register_count(region), l->registers[number].now);
}

balun_value *balun_registers_to_write(const balun_lowering *l, int number) {
  const balun_array *array = l->footprint->regions.items[number]->array;
  bool is_next = array->kind == BALUN_ARRAY_CARRY && l->steps[array->loop];
  return is_next ? l->registers[number].next : l->registers[number].now;
}

void balun_write_registers(balun_lowering *l, int number, const balun_index *const *at,
                           const balun_index *const *written, balun_value value) {
  const balun_region *region = l->footprint->regions.items[number];
  const balun_index *inside = balun_index_constant(l->k->pool, 1);
  const balun_index *place = place_in_table(l, region, at, written, &inside);
  balun_value *table = balun_registers_to_write(l, number);

  for (int64_t i = balun_max(place->low, 0); i <= place->high && i < balun_register_count(region);
       i++) {
    const balun_index *here = balun_index_equal(place, balun_index_constant(l->k->pool, i));
    balun_instr *condition = balun_position(l->k, BALUN_BOOL, balun_index_mul(inside, here));
    table[i] = balun_value_pick(l->k, condition, value, table[i]);
  }
}
