// `tilesmith verify`: runs a set's kernels against the reference.
#ifndef VERIFY_VERIFY_H
#define VERIFY_VERIFY_H

// argv[0] is the command's name. Returns the exit status.
int verify_command(int argc, char **argv);

#endif
