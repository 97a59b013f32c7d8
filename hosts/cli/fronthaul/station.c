// What the three roles share: their links to each other, and the way they tell the user.
#include "fronthaul/station.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_COMPLAINTS = 10, LOOK_EVERY_NS = 5000000, FAPI_FRAMES = 1024 };

void balun_station_complain(balun_station *station, const char *format, ...) {
  if (station->n_complaints == MOST_COMPLAINTS)
    return;

  char text[sizeof(balun_error)];
  va_list args;
  va_start(args, format);
  vsnprintf(text, sizeof text, format, args);
  va_end(args);
  fprintf(stderr, "%s: %s%s\n", station->role->name, text,
          ++station->n_complaints == MOST_COMPLAINTS ? "; from now on, these are only counted"
                                                     : "");
}

bool balun_station_drops_slot(balun_station *station, const balun_error *err) {
  if (err->status != BALUN_INVALID && err->status != BALUN_UNSUPPORTED)
    return false;

  balun_count(&station->counts[BALUN_OVERALL].unsupported, 1);
  balun_station_complain(station, "dropped a slot's grants: %s", err->message);
  return true;
}

void *balun_station_allocate(size_t count, size_t size_bytes, balun_error *err) {
  void *memory = calloc(count, size_bytes);
  if (!memory)
    balun_cli_no_memory(err);
  return memory;
}

// ---- Peers

balun_status balun_peer_open(const balun_station *station, const char *kind, int end,
                             size_t ring_bytes, balun_peer *peer, balun_error *err) {
  char name[256];
  snprintf(name, sizeof name, "%.200s.%s.%d", station->scenario->name, kind, station->number);
  return balun_shared_link_open(&(balun_shared_link_config){name, end, ring_bytes}, &peer->link,
                                err);
}

void balun_peer_close(const balun_peer *peer) {
  if (peer->link)
    peer->link->close(peer->link);
}

bool balun_peer_look(const balun_station *station, balun_peer *peer) {
  uint64_t before = peer->identity;
  peer->identity = peer->link->peer(peer->link);

  const char *news = NULL;
  if (peer->identity != before)
    news = !peer->identity ? "is gone" : before ? "was gone, and is there again" : "is there";
  else if (!peer->identity && !peer->looked_ns)
    news = "is not there yet";

  if (news && station->number == 0)
    fprintf(stderr, "%s: %s %s\n", station->role->name, peer->name, news);
  peer->looked_ns = balun_tai_ns();
  return peer->identity != before;
}

bool balun_peer_poll(const balun_station *station, balun_peer *peer, int64_t now_ns) {
  return peer->link && llabs(now_ns - peer->looked_ns) > LOOK_EVERY_NS &&
         balun_peer_look(station, peer);
}

static void *reserve(balun_station *station, const balun_peer *peer, size_t size_bytes) {
  void *room = peer->link->reserve(peer->link, size_bytes);
  balun_count(&station->counts[BALUN_OVERALL].unsent, !room);
  return room;
}

void balun_peer_send(balun_station *station, const balun_peer *peer, const void *data,
                     size_t size_bytes) {
  void *room = reserve(station, peer, size_bytes);
  if (room) {
    memcpy(room, data, size_bytes);
    peer->link->commit(peer->link, size_bytes);
  }
}

// ---- FAPI

void balun_peer_send_fapi(balun_station *station, const balun_peer *peer,
                          const balun_fapi_message *message) {
  size_t size_bytes = balun_fapi_write(message, NULL, 0);
  void *room = reserve(station, peer, size_bytes);
  if (room)
    peer->link->commit(peer->link, balun_fapi_write(message, room, size_bytes));
}

void balun_fapi_start(const balun_station *station, balun_fapi_type type, int cell, int64_t slot,
                      balun_fapi_message *out) {
  int slots_per_frame = balun_slots_per_frame(&station->scenario->time);
  memset(out, 0, offsetof(balun_fapi_message, config));
  out->phy = (uint32_t)(station->first_cell + cell);
  out->type = type;
  out->sfn = (uint32_t)(slot / slots_per_frame % FAPI_FRAMES);
  out->slot = (uint32_t)(slot % slots_per_frame);
}

int64_t balun_fapi_slot(const balun_station *station, const balun_fapi_message *message,
                        int64_t now_ns) {
  const balun_timeline *t = &station->scenario->time;
  if (message->sfn >= FAPI_FRAMES || message->slot >= (uint32_t)balun_slots_per_frame(t))
    return -1;
  return balun_nearest_slot(t, balun_slot_at(t, now_ns), FAPI_FRAMES, (int)message->sfn,
                            (int)message->slot);
}
