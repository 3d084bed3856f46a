#include "tools/sim/isa/addressing.h"

#include <inttypes.h>

#include "tools/sim/isa/transfer.h"
#include "tools/sim/state/wave_start.h"

// Fields of a buffer descriptor's second word, and of its last.
enum { STRIDE_BITS = 0x3fff, SWIZZLE_SHIFT = 30 };
enum { ADD_LANE_BIT = 1 << 23, RANGE_CHECK_SHIFT = 28 };

// RDNA's OOB_SELECT. Without a stride or an index, the first lets nothing pass, and the next two
// ask only whether the buffer is empty.
typedef enum range_check { CHECK_STRIDE, CHECK_INDEX, CHECK_EMPTY, CHECK_BYTES } range_check;

// Each word of an access is in range, or not, as a whole.
static uint32_t bytes_in_range(uint64_t offset, uint32_t bytes, uint32_t records) {
  if (offset + bytes <= records) return bytes;
  return offset < records ? (uint32_t)(records - offset) & ~3u : 0;
}

// What the public documents leave open is a fault as soon as it would change the result.
static void check_certain(const wave *w, int lane, uint64_t offset, uint32_t scalar_offset,
                          uint32_t bytes, uint32_t records) {
  uint32_t size = bytes_in_range(offset, bytes, records);
  if (is_waived(w, TS_SIM_SCALAR_OFFSET)) return;
  if (size != bytes_in_range(offset + scalar_offset, bytes, records))
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS,
               "buffer access out of bounds: offset %" PRIu64 " is within the %u bytes, but not "
               "with the scalar offset %u, which hardware may not check",
               offset, records, scalar_offset);
  if (size != bytes_in_range((uint32_t)offset, bytes, records))
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS,
               "buffer access out of bounds: offset 0x%" PRIx64 " is in range only if hardware "
               "wraps it at 32 bits",
               offset);
}

static void resolve_buffer(const wave *w, const instruction *in, lane_addresses *lanes) {
  const uint32_t *descriptor = &w->s[in->operands[SLOT_BASE].first - FIRST_SGPR];
  uint64_t base = descriptor[0] | (uint64_t)(descriptor[1] & 0xffff) << 32;
  uint32_t scalar_offset = (uint32_t)read_scalar(w, &in->operands[SLOT_EXTRA]);
  uint32_t bytes = transfer_bytes(in), records = descriptor[2];
  range_check check =
      in->family->buffers_choose_range_check ? descriptor[3] >> RANGE_CHECK_SHIFT & 3 : CHECK_BYTES;
  if (check != CHECK_BYTES && records) records = UINT32_MAX;
  bool is_scratch = descriptor[1] & BUFFER_IS_SCRATCH &&
                    w->group->launch->kernel->descriptor.properties & HAS_SCRATCH_BUFFER;
  // On CDNA a stride counts only with an index. Then the size is in records, and not in bytes.
  uint32_t stride = descriptor[1] >> 16 & STRIDE_BITS;
  bool has_index = has_modifier(in, WITH_IDXEN);
  bool is_simulated = !(descriptor[1] >> SWIZZLE_SHIFT) &&
                      descriptor[3] & in->family->buffer_format_bits && check != CHECK_STRIDE &&
                      !(descriptor[3] & ADD_LANE_BIT) &&
                      !(in->family->buffers_choose_range_check && (stride || has_index));
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint64_t given = read_lane(w, &in->operands[SLOT_ADDRESS], lane); // the index comes first
    uint64_t offset = (has_index ? given >> 32 : given) + (uint32_t)in->value[WITH_OFFSET];
    if (is_scratch && !has_index) { // the scalar parts count bytes of the whole wave
      lanes->address[lane] = (uint32_t)(offset + (base + scalar_offset) / LANES);
      lanes->scratch |= 1ull << lane;
      continue;
    }
    if (!is_simulated)
      wave_fault(w, lane, SIM_NOT_SUPPORTED,
                 "not a linear buffer descriptor: %08x %08x %08x %08x has a swizzle or no format, "
                 "or on RDNA a stride, an index or a range check by stride",
                 descriptor[0], descriptor[1], descriptor[2], descriptor[3]);
    if (has_index && stride) {
      if ((uint32_t)given >= records) lanes->size[lane] = 0;
      offset += (uint64_t)(uint32_t)given * stride;
    } else if (offset + scalar_offset + bytes > records) {
      check_certain(w, lane, offset, scalar_offset, bytes, records);
      lanes->size[lane] = (uint8_t)bytes_in_range(offset + scalar_offset, bytes, records);
    }
    lanes->address[lane] = base + scalar_offset + offset;
    lanes->global |= (uint64_t)(lanes->size[lane] != 0) << lane;
  }
}

void addressing_resolve(const wave *w, const instruction *in, lane_addresses *lanes) {
  address_mode mode = in->opcode->flags;
  lanes->global = lanes->lds = lanes->scratch = 0;
  memset(lanes->size, (int)transfer_bytes(in), sizeof lanes->size);
  if (mode == MODE_BUFFER) {
    resolve_buffer(w, in, lanes);
    return;
  }
  uint64_t base = read_scalar(w, &in->operands[SLOT_BASE]) + (uint64_t)in->value[WITH_OFFSET];
  FOR_EACH_LANE (lane, active_lanes(w)) {
    uint64_t address = base + read_lane(w, &in->operands[SLOT_ADDRESS], lane);
    uint64_t aperture = mode == MODE_FLAT      ? address >> 32
                        : mode == MODE_SCRATCH ? SCRATCH_APERTURE
                                               : 0;
    uint64_t *memory = aperture == LDS_APERTURE       ? &lanes->lds
                       : aperture == SCRATCH_APERTURE ? &lanes->scratch
                                                      : &lanes->global;
    *memory |= 1ull << lane;
    lanes->address[lane] = memory == &lanes->global ? address : (uint32_t)address;
  }
}

static void claim(wave *w, int lane, uint64_t address, uint32_t size) {
  workgroup *group = w->group;
  int32_t other = memory_claim(group->writable.owner, address, size, group->index);
  if (other == WRITERS_UNKNOWN)
    wave_fault(w, lane, SIM_OUT_OF_MEMORY, "the simulator ran out of host address space");
  if (other != NO_WRITER && !group->synchronized)
    wave_fault(w, lane, SIM_LAUNCH_FAILURE,
               "global write race: workgroup %d also writes the bytes at 0x%" PRIx64, other,
               address);
}

// What a lane reads where some bytes are out of bounds. All ones is NaN in every float but FNUZ.
static void *stray_bytes(const wave *w, uint64_t address, uint32_t size) {
  unsigned char *bytes = w->group->stray;
  memory_span span;
  for (uint32_t i = 0; i < size; i++)
    bytes[i] = memory_find_span(address + i, 1, false, &span)
                   ? *(unsigned char *)host_pointer(address + i)
                   : 0xff;
  return bytes;
}

void *addressing_touch_global(wave *w, int lane, uint64_t address, uint32_t size, memory_use use) {
  workgroup *group = w->group;
  bool writing = use != MEMORY_READ;
  memory_span *span = writing ? &group->writable : &group->readable;
  bool known = address >= span->begin && address < span->end && size <= span->end - address;
  if (!known && !memory_find_span(address, size, writing, span)) {
    if (!writing && lane != NO_LANE && is_waived(w, TS_SIM_READ_BOUNDS))
      return stray_bytes(w, address, size);
    char where[160];
    memory_explain(address, size, writing, where, sizeof where);
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS, "global %s out of bounds: %u bytes %s",
               writing ? "write" : "read", size, where);
  }
  if (use == MEMORY_WRITE) claim(w, lane, address, size);
  *(writing ? &group->statistics.global_bytes_written : &group->statistics.global_bytes_read) +=
      size;
  return host_pointer(address);
}

void *addressing_touch(wave *w, const lane_addresses *lanes, int lane, memory_use use) {
  uint64_t address = lanes->address[lane];
  uint32_t size = lanes->size[lane], scratch_bytes = w->group->launch->scratch_bytes;
  if (lanes->global >> lane & 1) return addressing_touch_global(w, lane, address, size, use);
  if (lanes->lds >> lane & 1) return lds_touch(w, lane, (uint32_t)address, size, use);
  if (address + size > scratch_bytes)
    wave_fault(w, lane, SIM_ILLEGAL_ADDRESS,
               "scratch access out of bounds: %u bytes at %d, and a lane has %u", size,
               (int32_t)address, scratch_bytes);
  return w->scratch + (size_t)lane * scratch_bytes + address;
}
