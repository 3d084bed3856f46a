// Usage: backend ARCH BITCODE OBJECT
//
// Optimises and assembles unoptimised bitcode as clang -O3 would, with the LLVM that it is linked
// to.
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>

static const char TRIPLE[] = "amdgcn-amd-amdhsa";

static int failed(const char *message) {
  (void)fprintf(stderr, "backend: %s\n", message);
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 4) return failed("usage: backend ARCH BITCODE OBJECT");
  LLVMInitializeAMDGPUTargetInfo();
  LLVMInitializeAMDGPUTarget();
  LLVMInitializeAMDGPUTargetMC();
  LLVMInitializeAMDGPUAsmPrinter();
  LLVMInitializeAMDGPUAsmParser();

  char *message;
  LLVMMemoryBufferRef bitcode;
  LLVMModuleRef module;
  LLVMTargetRef target;
  if (LLVMCreateMemoryBufferWithContentsOfFile(argv[2], &bitcode, &message) ||
      LLVMParseIRInContext(LLVMContextCreate(), bitcode, &module, &message) ||
      LLVMGetTargetFromTriple(TRIPLE, &target, &message))
    return failed(message);
  LLVMTargetMachineRef machine = LLVMCreateTargetMachine(
      target, TRIPLE, argv[1], "", LLVMCodeGenLevelAggressive, LLVMRelocPIC, LLVMCodeModelDefault);

  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMPassBuilderOptionsSetSLPVectorization(options, 1); // clang's default, but not the library's
  LLVMErrorRef error = LLVMRunPasses(module, "default<O3>", machine, options);
  if (error) return failed(LLVMGetErrorMessage(error));
  if (LLVMTargetMachineEmitToFile(machine, module, argv[3], LLVMObjectFile, &message))
    return failed(message);
  return 0;
}
