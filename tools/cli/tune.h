// The command `tune`.
#ifndef TUNE_TUNE_H
#define TUNE_TUNE_H

int tune_command(int argc, char **argv);

#endif
