#include "tools/reference/expression.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_NESTING = 200 };

// Each argument after the first is folded in by its own operation.
static const struct function {
  const char *name;
  int arguments;
  operation operations[2];
} functions[] = {
    {"relu", 1, {OP_RELU}}, {"gelu", 1, {OP_GELU}},         {"gelu_tanh", 1, {OP_GELU_TANH}},
    {"silu", 1, {OP_SILU}}, {"sigmoid", 1, {OP_SIGMOID}},   {"tanh", 1, {OP_TANH}},
    {"exp", 1, {OP_EXP}},   {"abs", 1, {OP_ABS}},           {"min", 2, {OP_MIN}},
    {"log", 1, {OP_LOG}},   {"sqrt", 1, {OP_SQRT}},         {"rsqrt", 1, {OP_RSQRT}},
    {"max", 2, {OP_MAX}},   {"clamp", 3, {OP_MAX, OP_MIN}},
};

typedef struct parser {
  const char *text, *at;
  const char *const *variables;
  expression *parsed;
  int nesting;
  failure *why;
} parser;

static bool stop(const parser *p, const char *reason) {
  return fail_with(p->why, EXIT_BAD_INPUT, "%s at column %d of '%s'", reason,
                   (int)(p->at - p->text) + 1, p->text);
}

static bool emit(parser *p, expression_term term) {
  if (p->parsed->count == MAX_EXPRESSION_TERMS) return stop(p, "too many terms");
  p->parsed->terms[p->parsed->count++] = term;
  return true;
}

static bool emit_operation(parser *p, operation op) {
  return emit(p, (expression_term){.kind = TERM_OPERATION, .index = (int)op});
}

static bool take(parser *p, char symbol) {
  while (isspace((unsigned char)*p->at))
    ++p->at;
  if (*p->at != symbol) return false;
  ++p->at;
  return true;
}

static bool take_word(parser *p, const char *word) {
  size_t length = strlen(word);
  if (strncmp(p->at, word, length) != 0 || isalnum((unsigned char)p->at[length]) ||
      p->at[length] == '_')
    return false;
  p->at += length;
  return true;
}

static bool close_parenthesis(parser *p) {
  return take(p, ')') || stop(p, "expected ')'");
}

// NOLINTBEGIN(misc-no-recursion): bounded by MAX_NESTING
static bool parse_sum(parser *p);

static bool parse_call(parser *p, const struct function *function) {
  if (!take(p, '(')) return stop(p, "expected '('");
  if (!parse_sum(p)) return false;
  if (function->arguments == 1 && !emit_operation(p, function->operations[0])) return false;
  for (int i = 1; i < function->arguments; ++i) {
    if (!take(p, ',')) return stop(p, "expected ','");
    if (!parse_sum(p) || !emit_operation(p, function->operations[i - 1])) return false;
  }
  return close_parenthesis(p);
}

static bool parse_atom(parser *p) {
  if (take(p, '(')) return parse_sum(p) && close_parenthesis(p);
  if (isdigit((unsigned char)p->at[*p->at == '.'])) {
    char *end;
    float number = strtof(p->at, &end);
    p->at = end;
    return emit(p, (expression_term){.kind = TERM_NUMBER, .number = number});
  }
  for (int i = 0; p->variables[i]; ++i)
    if (take_word(p, p->variables[i]))
      return emit(p, (expression_term){.kind = TERM_VARIABLE, .index = i});
  for (size_t i = 0; i < sizeof functions / sizeof *functions; ++i)
    if (take_word(p, functions[i].name)) return parse_call(p, &functions[i]);
  return stop(p, "expected a number, a variable or a function");
}

static bool parse_factor(parser *p) {
  if (++p->nesting > MAX_NESTING) return stop(p, "nested too deeply");
  bool read = take(p, '-') ? parse_factor(p) && emit_operation(p, OP_NEGATE) : parse_atom(p);
  --p->nesting;
  return read;
}

static bool parse_product(parser *p) {
  bool read = parse_factor(p);
  while (read && (take(p, '*') || take(p, '/'))) {
    operation op = p->at[-1] == '*' ? OP_MULTIPLY : OP_DIVIDE;
    read = parse_factor(p) && emit_operation(p, op);
  }
  return read;
}

static bool parse_sum(parser *p) {
  bool read = parse_product(p);
  while (read && (take(p, '+') || take(p, '-'))) {
    operation op = p->at[-1] == '+' ? OP_ADD : OP_SUBTRACT;
    read = parse_product(p) && emit_operation(p, op);
  }
  return read;
}
// NOLINTEND(misc-no-recursion)

bool expression_parse(expression *parsed, const char *text, const char *const *variables,
                      failure *why) {
  parser p = {.text = text, .at = text, .variables = variables, .parsed = parsed, .why = why};
  parsed->count = 0;
  return parse_sum(&p) && (take(&p, 0) || stop(&p, "expected an operator"));
}

// The analyser cannot know that parsing leaves a well-formed postfix sequence.
// NOLINTBEGIN(clang-analyzer-core.*,clang-analyzer-security.ArrayBound)
bounded expression_evaluate(const expression *parsed, const bounded *values, arithmetic how) {
  bounded stack[MAX_EXPRESSION_TERMS];
  int top = -1;
  for (int i = 0; i < parsed->count; ++i) {
    const expression_term *term = &parsed->terms[i];
    if (term->kind == TERM_NUMBER) {
      stack[++top] = (bounded){term->number, 0};
    } else if (term->kind == TERM_VARIABLE) {
      stack[++top] = values[term->index];
    } else if (term->index >= OP_NEGATE) {
      stack[top] = bounded_unary((operation)term->index, stack[top], how);
    } else {
      --top;
      stack[top] = bounded_binary((operation)term->index, stack[top], stack[top + 1], how);
    }
  }
  return stack[top];
}
// NOLINTEND(clang-analyzer-core.*,clang-analyzer-security.ArrayBound)
