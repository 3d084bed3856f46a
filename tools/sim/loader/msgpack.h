// Look-ups in MessagePack, the format of a code object's metadata. Whatever is missing, damaged or
// of another type reads as empty.
#ifndef SIM_MSGPACK_H
#define SIM_MSGPACK_H

#include <stddef.h>
#include <stdint.h>

// A value, and the end of the document that holds it.
typedef struct msgpack {
  const unsigned char *at, *end;
} msgpack;

msgpack msgpack_member(msgpack map, const char *key);
size_t msgpack_length(msgpack array);
msgpack msgpack_item(msgpack array, size_t index);
uint64_t msgpack_unsigned(msgpack value);
// A copy for the caller to free; NULL if the value is not a string.
char *msgpack_string(msgpack value);

#endif
