// Each takes the arguments from its own name on, and returns the exit status.
#ifndef TOOLS_CLI_COMMANDS_H
#define TOOLS_CLI_COMMANDS_H

int generate_command(int argc, char **argv);
int build_command(int argc, char **argv);
int list_command(int argc, char **argv);
int select_command(int argc, char **argv);
int problems_command(int argc, char **argv);
int diff_command(int argc, char **argv);
int verify_command(int argc, char **argv);
int inspect_command(int argc, char **argv);
int predict_command(int argc, char **argv);
int sweep_command(int argc, char **argv);
int tune_command(int argc, char **argv);

#endif
