#include "gen/base/checksum.h"

uint32_t checksum(const buffer *contents) {
  uint32_t table[256], crc = 0;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    table[byte] = byte << 24;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] << 1 ^ (table[byte] >> 31 ? 0x04c11db7U : 0);
  }
  for (size_t i = 0; i < contents->size; ++i)
    crc = crc << 8 ^ table[crc >> 24 ^ (unsigned char)contents->data[i]];
  for (size_t size = contents->size; size; size >>= 8)
    crc = crc << 8 ^ table[crc >> 24 ^ (size & 0xff)];
  return ~crc;
}
