#include "tools/sim/loader/disassembler.h"

#include <dlfcn.h>
#include <llvm-c/Disassembler.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define LLVM_LIBRARY "libLLVM.so.22.1"
enum { LONGEST_WORDS = 5 };

static struct {
  // NOLINTBEGIN(readability-redundant-parentheses): __typeof__ needs them

  __typeof__(&LLVMCreateDisasmCPUFeatures) create;
  __typeof__(&LLVMDisasmInstruction) read;
  __typeof__(&LLVMDisasmDispose) dispose;
  // NOLINTEND(readability-redundant-parentheses)

  char problem[512];
} llvm;

// ISO C has no cast from dlsym's result to a function pointer.
static bool find_function(void *library, const char *name, void *function) {
  void *address = library ? dlsym(library, name) : NULL;
  if (!address && !*llvm.problem) snprintf(llvm.problem, sizeof llvm.problem, "%s", dlerror());
  memcpy(function, &address, sizeof address);
  return address != NULL;
}

static void load_llvm(void) {
  static const char *const initializers[] = {"LLVMInitializeAMDGPUTargetInfo",
                                             "LLVMInitializeAMDGPUTargetMC",
                                             "LLVMInitializeAMDGPUDisassembler"};
  void *library = dlopen(LLVM_LIBRARY, RTLD_LAZY | RTLD_LOCAL);
  for (size_t i = 0; i < sizeof initializers / sizeof *initializers; i++) {
    void (*initialize)(void);
    if (find_function(library, initializers[i], (void *)&initialize)) initialize();
  }
  find_function(library, "LLVMCreateDisasmCPUFeatures", (void *)&llvm.create);
  find_function(library, "LLVMDisasmInstruction", (void *)&llvm.read);
  find_function(library, "LLVMDisasmDispose", (void *)&llvm.dispose);
}

disassembler *disassembler_open(const sim_target *target, sim_error *error) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, load_llvm);
  disassembler *reader = *llvm.problem
                             ? NULL
                             : llvm.create("amdgcn-amd-amdhsa", target->name,
                                           target->family->decoder_features, NULL, 0, NULL, NULL);
  if (!reader)
    sim_reject(error, SIM_NO_LIBRARY, "reading %s code needs LLVM 22 (Debian's libllvm22): %s",
               target->name, *llvm.problem ? llvm.problem : "it has no such disassembler");
  return reader;
}

void disassembler_close(disassembler *reader) {
  llvm.dispose(reader);
}

// LLVM 22 crashes, where it should refuse, when it looks for a literal that has no room in the
// encoding, or meets an SDWA field that does not exist. It also takes the constant 0x00ff of an f16
// multiply-add for such a literal.
static bool crashes_llvm(const sim_family *family, uint32_t first, uint32_t second) {
  enum { LITERAL = 0xff, SDWA = 0xf9, VOPC = 0x3e, VOP3 = 0x34, MUBUF = 0x38, MTBUF = 0x3a };
  uint32_t vop2 = first >> 25, encoding = first >> 26;
  if (family->renames) return (vop2 == 0x37 || vop2 == 0x38) && second == LITERAL;
  if ((vop2 == 0x24 || vop2 == 0x25) && second == LITERAL) return true;
  if (encoding == MUBUF || encoding == MTBUF) return second >> 24 == LITERAL;
  if (encoding == VOP3) {
    bool compares = !(first >> 24 & 3);
    return (compares && (first & 0xff) == LITERAL) || (second & 0x1ff) == LITERAL ||
           (second >> 9 & 0x1ff) == LITERAL || (second >> 18 & 0x1ff) == LITERAL;
  }
  if ((first & 0x800001ff) != SDWA) return false;
  bool bad_result = vop2 != VOPC && ((second >> 8 & 7) == 7 || (second >> 11 & 3) == 3);
  return bad_result || (second >> 16 & 7) == 7 || (second >> 24 & 7) == 7;
}

size_t disassembler_read(disassembler *reader, const sim_family *family, const unsigned char *bytes,
                         size_t size, char *text, size_t text_size) {
  uint32_t words[LONGEST_WORDS] = {0}; // room for a literal that the end of the code cuts off
  memcpy(words, bytes, size < sizeof words ? size : sizeof words);
  if (crashes_llvm(family, words[0], words[1])) return 0;
  size_t used = llvm.read(reader, (uint8_t *)words, sizeof words, 0, text, text_size);
  if (!used || used > size) return 0;
  size_t indent = strspn(text, " \t"), length = strlen(text + indent);
  while (length && text[indent + length - 1] == ' ')
    length--;
  memmove(text, text + indent, length);
  text[length] = 0;
  return used;
}
