#include "tools/sim/loader/msgpack.h"

#include <string.h>

typedef enum value_kind { BROKEN, UNSIGNED, STRING, ARRAY, MAP, OTHER } value_kind;

typedef struct token {
  value_kind kind;
  uint64_t number; // the value, or the length
  const unsigned char *text;
} token;

static token with_number(msgpack *cursor, value_kind kind, int bytes) {
  if (cursor->end - cursor->at < bytes) return (token){.kind = BROKEN};
  token result = {.kind = kind};
  while (bytes--)
    result.number = result.number << 8 | *cursor->at++;
  return result;
}

static token read_tag(msgpack *cursor) {
  if (cursor->at == cursor->end) return (token){.kind = BROKEN};
  unsigned tag = *cursor->at++;
  if (tag < 0x80) return (token){.kind = UNSIGNED, .number = tag};
  if (tag < 0x90) return (token){.kind = MAP, .number = tag & 15};
  if (tag < 0xa0) return (token){.kind = ARRAY, .number = tag & 15};
  if (tag < 0xc0) return (token){.kind = STRING, .number = tag & 31};
  if (tag <= 0xc3 || tag >= 0xe0) return (token){.kind = OTHER};
  if (tag < 0xca) return (token){.kind = BROKEN}; // binary and extensions: never in metadata
  if (tag <= 0xcb) return with_number(cursor, OTHER, 4 << (tag - 0xca));
  if (tag <= 0xcf) return with_number(cursor, UNSIGNED, 1 << (tag - 0xcc));
  if (tag <= 0xd3) return with_number(cursor, OTHER, 1 << (tag - 0xd0));
  if (tag < 0xd9) return (token){.kind = BROKEN};
  if (tag <= 0xdb) return with_number(cursor, STRING, 1 << (tag - 0xd9));
  if (tag <= 0xdd) return with_number(cursor, ARRAY, 2 << (tag - 0xdc));
  return with_number(cursor, MAP, 2 << (tag - 0xde));
}

// Moves past a scalar or a string, or into an array or a map.
static token read_token(msgpack *cursor) {
  token result = read_tag(cursor);
  uint64_t left = (uint64_t)(cursor->end - cursor->at);
  if (result.kind != UNSIGNED && result.kind != OTHER && result.number > left) result.kind = BROKEN;
  if (result.kind == BROKEN) {
    cursor->at = cursor->end;
  } else if (result.kind == STRING) {
    result.text = cursor->at;
    cursor->at += result.number;
  }
  return result;
}

static void skip_values(msgpack *cursor, uint64_t count) {
  for (; count && cursor->at != cursor->end; count--) {
    token next = read_token(cursor);
    if (next.kind == ARRAY) count += next.number;
    if (next.kind == MAP) count += 2 * next.number;
  }
}

msgpack msgpack_member(msgpack map, const char *key) {
  token head = read_token(&map);
  for (uint64_t i = 0; head.kind == MAP && i < head.number; i++) {
    token name = read_token(&map);
    if (name.kind != STRING) break;
    if (name.number == strlen(key) && !memcmp(name.text, key, name.number)) return map;
    skip_values(&map, 1);
  }
  return (msgpack){map.end, map.end};
}

size_t msgpack_length(msgpack array) {
  token head = read_token(&array);
  return head.kind == ARRAY ? head.number : 0;
}

msgpack msgpack_item(msgpack array, size_t index) {
  token head = read_token(&array);
  if (head.kind != ARRAY || index >= head.number) return (msgpack){array.end, array.end};
  skip_values(&array, index);
  return array;
}

uint64_t msgpack_unsigned(msgpack value) {
  token head = read_token(&value);
  return head.kind == UNSIGNED ? head.number : 0;
}

char *msgpack_string(msgpack value) {
  token head = read_token(&value);
  return head.kind == STRING ? strndup((const char *)head.text, head.number) : NULL;
}
