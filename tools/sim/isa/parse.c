// From the disassembler's text to operands and modifiers.
#include "tools/sim/isa/parse.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/sim/isa/opcodes.h"
#include "tools/sim/isa/spelling.h"
#include "tools/sim/state/numbers.h"

#define COUNT(array) (sizeof(array) / sizeof *(array))

// Cuts off the next word. Commas and spaces separate words, except inside brackets.
static char *next_word(char **rest) {
  char *word = *rest + strspn(*rest, ", "), *end = word;
  for (int depth = 0; *end && (depth || (*end != ',' && *end != ' ')); end++)
    depth += (*end == '[' || *end == '(') - (*end == ']' || *end == ')');
  *rest = *end ? end + 1 : end;
  *end = 0;
  return *word ? word : NULL;
}

// Removes `before` and `after` from the ends of *word, if it has both.
static bool unwrap(char **word, const char *before, const char *after) {
  size_t length = strlen(*word), head = strlen(before), tail = strlen(after);
  if (length <= head + tail || strncmp(*word, before, head) != 0 ||
      strcmp(*word + length - tail, after) != 0)
    return false;
  (*word)[length - tail] = 0;
  *word += head;
  return true;
}

static bool parse_register(const char *word, operand *result) {
  if (!*word || !strchr("vas", *word)) return false;
  bool range = word[1] == '[';
  if (!isdigit((unsigned char)word[1 + range])) return false;
  char *end;
  unsigned long first = strtoul(word + 1 + range, &end, 10), last = first;
  if (range && *end == ':') last = strtoul(end + 1, &end, 10);
  if (strcmp(end, range ? "]" : "") != 0 || last < first || last - first >= 32 ||
      last >= (*word == 's' ? SGPR_VCC : FIRST_AGPR))
    return false;
  result->kind = *word == 's' ? OPERAND_SCALAR : OPERAND_VECTOR;
  result->first = (uint16_t)(first + (*word == 's' ? FIRST_SGPR : *word == 'a' ? FIRST_AGPR : 0));
  result->count = (uint8_t)(last - first + 1);
  return true;
}

static bool parse_named_operand(const char *word, operand *result) {
  static const struct {
    const char *name;
    operand_kind kind;
    uint8_t sgpr, count;
    uint32_t aperture;
  } names[] = {
      {"vcc", OPERAND_SCALAR, SGPR_VCC, 2, 0},
      {"vcc_lo", OPERAND_SCALAR, SGPR_VCC, 1, 0},
      {"vcc_hi", OPERAND_SCALAR, SGPR_VCC + 1, 1, 0},
      {"exec", OPERAND_SCALAR, SGPR_EXEC, 2, 0},
      {"exec_lo", OPERAND_SCALAR, SGPR_EXEC, 1, 0},
      {"exec_hi", OPERAND_SCALAR, SGPR_EXEC + 1, 1, 0},
      {"m0", OPERAND_SCALAR, SGPR_M0, 1, 0},
      {"flat_scratch", OPERAND_SCALAR, SGPR_FLAT_SCRATCH, 2, 0},
      {"flat_scratch_lo", OPERAND_SCALAR, SGPR_FLAT_SCRATCH, 1, 0},
      {"flat_scratch_hi", OPERAND_SCALAR, SGPR_FLAT_SCRATCH + 1, 1, 0},
      {"ttmp7", OPERAND_SCALAR, SGPR_TTMP + 7, 1, 0},
      {"ttmp8", OPERAND_SCALAR, SGPR_TTMP + 8, 1, 0},
      {"ttmp9", OPERAND_SCALAR, SGPR_TTMP + 9, 1, 0},
      {"null", OPERAND_NULL, SGPR_NULL, 0, 0},
      {"off", OPERAND_OFF, 0, 0, 0},
      {"src_scc", OPERAND_SCC, 0, 0, 0},
      {"src_shared_base", OPERAND_APERTURE, 0, 0, LDS_APERTURE},
      {"src_private_base", OPERAND_APERTURE, 0, 0, SCRATCH_APERTURE},
  };
  for (size_t i = 0; i < COUNT(names); i++) {
    if (strcmp(word, names[i].name) != 0) continue;
    result->kind = names[i].kind;
    result->first = FIRST_SGPR + names[i].sgpr;
    result->count = names[i].count;
    result->bits = (uint64_t)names[i].aperture << 32;
    return true;
  }
  return false;
}

// The inline floats are few, and strtod would depend on the program's locale.
static bool parse_float(const char *word, value_type type, operand *result) {
  static const struct {
    const char *text;
    double value;
  } floats[] = {{"0.5", 0.5},
                {"1.0", 1},
                {"2.0", 2},
                {"4.0", 4},
                {"0.15915494", 0x1.45f306dc9c882p-3},
                {"0.15915494309189532", 0x1.45f306dc9c882p-3}};
  for (size_t i = 0; i < COUNT(floats); i++) {
    if (strcmp(word + (*word == '-'), floats[i].text) != 0) continue;
    double value = *word == '-' ? -floats[i].value : floats[i].value;
    result->kind = OPERAND_FLOAT;
    result->bits = is_wide(type)      ? bits_of_double(value)
                   : type == TYPE_F16 ? half_of_double(value)
                                      : bits_of_float((float)value);
    return true;
  }
  return false;
}

static bool parse_integer(const char *word, value_type type, operand *result) {
  char *end;
  result->bits = *word == '-' ? (uint64_t)strtoll(word, &end, 0) : strtoull(word, &end, 0);
  if (end == word || *end) return false;
  result->kind = strncmp(word, "0x", 2) ? OPERAND_INTEGER : OPERAND_LITERAL;
  if (result->kind == OPERAND_LITERAL && result->bits <= UINT32_MAX) {
    if (type == TYPE_F64) result->bits <<= 32;
    if (type == TYPE_I64) result->bits = (uint64_t)(int64_t)(int32_t)result->bits;
  }
  return true;
}

static bool parse_operand(const char *text, value_type type, operand *result) {
  char copy[64], *word = copy;
  snprintf(copy, sizeof copy, "%s", text);
  *result = (operand){0};
  result->negate =
      unwrap(&word, "neg(", ")") || (!isdigit((unsigned char)word[1]) && unwrap(&word, "-", ""));
  result->absolute = unwrap(&word, "|", "|");
  result->sign_extend = unwrap(&word, "sext(", ")");
  unwrap(&word, "lit(", ")"); // a literal that an inline constant could have spelled
  result->high = unwrap(&word, "", ".h");
  unwrap(&word, "", ".l");
  return parse_register(word, result) || parse_named_operand(word, result) ||
         parse_float(word, type, result) || parse_integer(word, type, result);
}

static int index_in(const char *word, const char *const *names) {
  for (int i = 0; names[i]; i++)
    if (!strcmp(word, names[i])) return i;
  return -1;
}

// "[1,0,1]" packed `width` bits an entry, the first lowest.
static int32_t parse_list(const char *text, int width) {
  int32_t packed = 0, shift = 0;
  for (; *text && shift < 24; text++) {
    if (!isdigit((unsigned char)*text)) continue;
    packed |= (*text - '0') << shift;
    shift += width;
  }
  return packed;
}

// `text` is what follows the modifier's name: ":16", "(0)", ":[1,0]", ":WORD_1" or nothing.
static bool parse_modifier_value(const instruction *in, modifier which, dpp_kind dpp,
                                 const char *text, int32_t *value) {
  static const char *const selects[] = {":DWORD",  ":BYTE_0", ":BYTE_1", ":BYTE_2",
                                        ":BYTE_3", ":WORD_0", ":WORD_1", NULL};
  static const char *const unused[] = {":UNUSED_PAD", ":UNUSED_SEXT", ":UNUSED_PRESERVE", NULL};
  static const char *const apertures[] = {"(HW_REG_SH_MEM_BASES, 0, 16)",
                                          "(HW_REG_SH_MEM_BASES, 16, 16)", NULL};
  switch (which) {
  case WITH_RETURN:
  case WITH_CACHE:
    return true;
  case WITH_SCOPE:
    *value = !strcmp(text, ":SCOPE_DEV") || !strcmp(text, ":SCOPE_SYS");
    return true;
  case WITH_SRC0_SEL:
    if (isdigit((unsigned char)text[1])) { // byte_sel
      *value = SELECT_BYTE_0 + text[1] - '0';
      return true;
    }
    return (*value = index_in(text, selects)) >= 0;
  case WITH_DST_SEL:
  case WITH_SRC1_SEL:
    return (*value = index_in(text, selects)) >= 0;
  case WITH_DST_UNUSED:
    return (*value = index_in(text, unused)) >= 0;
  case WITH_APERTURES:
    return (*value = index_in(text, apertures)) >= 0;
  case WITH_GPR_IDX: // one bit for each operand, in the order of the text
    *value = (strstr(text, "DST") ? 1 : 0) | (strstr(text, "SRC0") ? 2 : 0) |
             (strstr(text, "SRC1") ? 4 : 0) | (strstr(text, "SRC2") ? 8 : 0);
    return true;
  default:
    break;
  }
  char *end = NULL;
  if (!*text)
    *value = 0;
  else if (text[1] == '[')
    *value = parse_list(text, which != WITH_DPP ? 1 : dpp == DPP_EIGHT ? 3 : 2);
  else if (!strncmp(text, ":swizzle(", 9))
    *value = (int32_t)(in->encoding & 0xffff);
  else
    *value = (int32_t)strtol(text + 1, &end, 0);
  return !end || !*end || !strcmp(end, ")");
}

static bool parse_modifier(instruction *in, const char *word) {
#define NAMED(name, which) {name, WITH_##which, 0}
#define DPP(name, kind)                                                                            \
  {                                                                                                \
    name, WITH_DPP, DPP_##kind                                                                     \
  }
  static const struct {
    const char *name;
    modifier which;
    dpp_kind dpp;
  } names[] = {
      NAMED("offset", OFFSET),
      NAMED("offset0", OFFSET0),
      NAMED("offset1", OFFSET1),
      NAMED("offen", OFFEN),
      NAMED("idxen", IDXEN),
      NAMED("lds", LDS),
      NAMED("glc", RETURN),
      NAMED("sc0", RETURN),
      NAMED("sc1", CACHE),
      NAMED("slc", CACHE),
      NAMED("scc", CACHE),
      NAMED("nt", CACHE),
      NAMED("dlc", CACHE),
      NAMED("th", CACHE),
      NAMED("scope", SCOPE),
      NAMED("vmcnt", VMCNT),
      NAMED("lgkmcnt", LGKMCNT),
      NAMED("expcnt", EXPCNT),
      NAMED("clamp", CLAMP),
      NAMED("op_sel", OP_SEL),
      NAMED("op_sel_hi", OP_SEL_HI),
      NAMED("neg_lo", NEG_LO),
      NAMED("neg_hi", NEG_HI),
      NAMED("dst_sel", DST_SEL),
      NAMED("dst_unused", DST_UNUSED),
      NAMED("src0_sel", SRC0_SEL),
      NAMED("byte_sel", SRC0_SEL),
      NAMED("src1_sel", SRC1_SEL),
      NAMED("row_mask", ROW_MASK),
      NAMED("bank_mask", BANK_MASK),
      NAMED("bound_ctrl", BOUND_CTRL),
      NAMED("fi", FETCH_INACTIVE),
      NAMED("bitop3", BITOP3),
      NAMED("cbsz", CBSZ),
      NAMED("blgp", BLGP),
      NAMED("gpr_idx", GPR_IDX),
      NAMED("hwreg", APERTURES),
      DPP("quad_perm", QUAD_PERM),
      DPP("row_shl", ROW_SHL),
      DPP("row_shr", ROW_SHR),
      DPP("row_ror", ROW_ROR),
      DPP("wave_shl", WAVE_SHL),
      DPP("wave_shr", WAVE_SHR),
      DPP("wave_rol", WAVE_ROL),
      DPP("wave_ror", WAVE_ROR),
      DPP("row_mirror", ROW_MIRROR),
      DPP("row_half_mirror", ROW_HALF_MIRROR),
      DPP("row_bcast", ROW_BCAST),
      DPP("row_newbcast", ROW_SHARE),
      DPP("row_share", ROW_SHARE),
      DPP("row_xmask", ROW_XMASK),
      DPP("dpp8", EIGHT),
  };
  size_t length = strcspn(word, ":(");
  for (size_t i = 0; i < COUNT(names); i++) {
    if (strlen(names[i].name) != length || strncmp(word, names[i].name, length) != 0) continue;
    modifier which = strstr(word, "_RETURN") ? WITH_RETURN : names[i].which;
    if (!(in->opcode->accepts >> which & 1) ||
        !parse_modifier_value(in, which, names[i].dpp, word + length, &in->value[which]))
      return false;
    in->value[which] += (int32_t)names[i].dpp * DPP_ARGUMENTS;
    in->modifiers |= 1u << which;
    return true;
  }
  return false;
}

static bool add_operand(instruction *in, const char *word) {
  size_t index = in->operand_count;
  operand parsed;
  value_type type = index < COUNT(in->opcode->types) ? in->opcode->types[index] : TYPE_NONE;
  if (index == MAX_OPERANDS || !parse_operand(word, type, &parsed)) return false;
  if (parsed.negate || parsed.absolute || parsed.sign_extend) {
    if (!(in->opcode->accepts & ACCEPT(SIGN))) return false;
    in->modifiers |= ACCEPT(SIGN);
  }
  if (parsed.high) {
    if (!(in->opcode->accepts & ACCEPT(OP_SEL))) return false;
    in->modifiers |= ACCEPT(OP_SEL);
  }
  in->operands[in->operand_count++] = parsed;
  return true;
}

static bool mark_unknown(instruction *in, const char *what, const char *word) {
  in->opcode = NULL;
  return asprintf(&in->unknown, "%s %s", what, word) >= 0;
}

static bool parse_one(instruction *in, char *rest) {
  char *mnemonic = next_word(&rest);
  if (!mnemonic) return mark_unknown(in, "opcode", "without a name");
  // The encoding changes nothing that the modifiers do not say.
  static const char *const encodings[] = {"_dpp", "_sdwa", "_e32", "_e64"};
  for (size_t i = 0; i < COUNT(encodings); i++)
    unwrap(&mnemonic, "", encodings[i]);
  spelling known = in->family->renames ? spelling_in_tables(mnemonic) : (spelling){.mnemonic = ""};
  in->opcode = opcode_named(*known.mnemonic ? known.mnemonic : mnemonic);
  if (!in->opcode) return mark_unknown(in, "opcode", mnemonic);
  if (known.first_operand) add_operand(in, known.first_operand);
  for (char *word; in->opcode->accepts != ACCEPT_ANY_TEXT && (word = next_word(&rest));)
    if (!add_operand(in, word) && !parse_modifier(in, word))
      return mark_unknown(in, "operand or modifier", word);
  if (known.last_operand) add_operand(in, known.last_operand);
  if (in->opcode->prepare && !in->opcode->prepare(in)) return mark_unknown(in, "form of", mnemonic);
  return true;
}

bool instruction_parse(instruction *in) {
  char copy[256];
  snprintf(copy, sizeof copy, "%s", in->text);
  char *separator = strstr(copy, " :: ");
  if (!separator) return parse_one(in, copy);
  *separator = 0;
  in->pair = calloc(2, sizeof *in->pair);
  if (!in->pair) return false;
  for (int i = 0; i < 2 && !in->unknown; i++) {
    in->pair[i].family = in->family;
    if (!parse_one(&in->pair[i], i ? separator + strlen(" :: ") : copy)) return false;
    in->unknown = in->pair[i].unknown;
  }
  in->opcode = in->unknown ? NULL : &dual_issue_opcode;
  return true;
}
