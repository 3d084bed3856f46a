#include "gen/base/intern.h"

#include <jansson.h>
#include <pthread.h>
#include <stdlib.h>

#include "gen/base/memory.h"

struct pool {
  pthread_mutex_t lock;
  json_t *table; // the strings are its keys, which never move
};

pool *pool_new(void) {
  pool *strings = allocate_zeroed(1, sizeof *strings);
  pthread_mutex_init(&strings->lock, NULL);
  strings->table = allocated(json_object());
  return strings;
}

void pool_free(pool *strings) {
  if (!strings) return;
  pthread_mutex_destroy(&strings->lock);
  json_decref(strings->table);
  free(strings);
}

const char *pool_keep(pool *strings, const char *text) {
  pthread_mutex_lock(&strings->lock);
  void *place = json_object_iter_at(strings->table, text);
  if (!place) {
    json_object_set_new_nocheck(strings->table, text, json_null());
    place = allocated(json_object_iter_at(strings->table, text));
  }
  pthread_mutex_unlock(&strings->lock);
  return json_object_iter_key(place);
}
