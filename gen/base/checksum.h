// The checksum that POSIX's `cksum` prints.
#ifndef GEN_CHECKSUM_H
#define GEN_CHECKSUM_H

#include <stdint.h>

#include "gen/base/memory.h"

uint32_t checksum(const buffer *contents);

#endif
