// A plain product behind the arguments of AITER's bf16 GEMM, in tiles of 16 x 16. FLAW plants one.
enum { NO_FLAW, SHORT_K, ONE_ELEMENT, NOT_WRITTEN, STRAY_READ, UNKNOWN_OPCODE };
enum { OUT = 0, A = 2, B = 3, OUT_STRIDE = 6, A_STRIDE = 10, B_STRIDE = 12, M = 14, K = 16 };

struct arguments {
  unsigned long slots[22][2];
};

__attribute__((device)) static float element(const arguments &p, int matrix, unsigned long row_start,
                                             unsigned long k) {
  unsigned short bits = ((const unsigned short *)(p.slots[matrix][0] + row_start))[k];
  return __builtin_bit_cast(float, (unsigned)bits << 16);
}

extern "C" __attribute__((global)) void _ZN5aiter4gemmE(arguments p) {
  unsigned row = __builtin_amdgcn_workgroup_id_y() * 16 + __builtin_amdgcn_workitem_id_x() / 16;
  unsigned column = __builtin_amdgcn_workgroup_id_x() * 16 + __builtin_amdgcn_workitem_id_x() % 16;
  if (FLAW != STRAY_READ && row >= p.slots[M][0]) return;
  float sum = 0;
  for (unsigned long k = FLAW == SHORT_K; k < p.slots[K][0]; ++k)
    sum += element(p, A, row * p.slots[A_STRIDE][0], k) *
           element(p, B, column * p.slots[B_STRIDE][0], k);
  if (FLAW == STRAY_READ) asm volatile("" : "+v"(sum));
  if (FLAW == UNKNOWN_OPCODE) asm volatile("v_cubeid_f32 %0, %0, %0, %0" : "+v"(sum));
  bool is_chosen = row == 20 && column == 7;
  if (FLAW == ONE_ELEMENT && is_chosen) sum *= 1.0625f;
  if (row >= p.slots[M][0] || (FLAW == NOT_WRITTEN && is_chosen)) return;
  unsigned short *out = (unsigned short *)(p.slots[OUT][0] + row * p.slots[OUT_STRIDE][0]);
  out[column] = (__builtin_bit_cast(unsigned, sum) + 0x8000) >> 16;
}
