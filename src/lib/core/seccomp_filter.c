#include "lib/core/seccomp_filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>

#ifdef __x86_64__
#define OWN_ARCH AUDIT_ARCH_X86_64
#else
#define OWN_ARCH AUDIT_ARCH_AARCH64
#endif

enum {
    MAX_STEPS = 4 * BPF_MAXINSNS,
    MAX_BRANCHES = 24,
};

/* The accumulator and the index register follow the scratch words. */
enum {
    A = BPF_MEMWORDS,
    X,
    WORD_COUNT
};

/* A word, or UNKNOWN. */
typedef int64_t value;
static const value UNKNOWN = -1;

struct machine {
    uint32_t words[WORD_COUNT];
    uint32_t known; /* a bit for each word */
};

static value word_get(const struct machine *machine, uint32_t index)
{
    return index < WORD_COUNT && machine->known >> index & 1 ? machine->words[index] : UNKNOWN;
}

static void word_set(struct machine *machine, uint32_t index, value word)
{
    machine->words[index] = (uint32_t)word;
    machine->known = (machine->known & ~(1U << index)) | (uint32_t)(word != UNKNOWN) << index;
}

/* Both architectures are little-endian. The instruction pointer stays unknown. */
static value data_load(uint32_t offset, long number, const long *arguments)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return (uint32_t)number;
    if (offset == offsetof(struct seccomp_data, arch))
        return OWN_ARCH;
    if (arguments == NULL || offset < offsetof(struct seccomp_data, args) ||
        offset >= sizeof(struct seccomp_data))
        return UNKNOWN;
    offset -= offsetof(struct seccomp_data, args);
    return (uint32_t)((uint64_t)arguments[offset / 8] >> offset % 8 * 8);
}

static value load(const struct machine *machine, struct sock_filter op, long number,
                  const long *arguments)
{
    switch (BPF_MODE(op.code)) {
    case BPF_ABS:
        return data_load(op.k, number, arguments);
    case BPF_IMM:
        return op.k;
    case BPF_MEM:
        return word_get(machine, op.k);
    case BPF_LEN:
        return sizeof(struct seccomp_data);
    default:
        return UNKNOWN;
    }
}

static value compute(int operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return (uint32_t)((uint64_t)left * right);
    case BPF_DIV:
        return left / right;
    case BPF_AND:
        return left & right;
    case BPF_OR:
        return left | right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return right < 32 ? left << right : UNKNOWN;
    case BPF_RSH:
        return right < 32 ? left >> right : UNKNOWN;
    case BPF_NEG:
        return -left;
    default:
        return UNKNOWN;
    }
}

static value compute_if_known(int operation, value left, value right)
{
    return left != UNKNOWN && right != UNKNOWN ? compute(operation, (uint32_t)left, (uint32_t)right)
                                               : UNKNOWN;
}

static bool compare(int operation, value left, value right)
{
    switch (operation) {
    case BPF_JEQ:
        return left == right;
    case BPF_JGT:
        return left > right;
    case BPF_JGE:
        return left >= right;
    default:
        return (left & right) != 0;
    }
}

static enum verdict verdict_of(value result)
{
    uint32_t action = (uint32_t)result & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        return VERDICT_ALLOW;
    /* An errno of 0 feigns success, after which the caller would use what it never got. */
    return action == SECCOMP_RET_ERRNO && result & SECCOMP_RET_DATA ? VERDICT_ERROR : VERDICT_HARM;
}

/* A jump on an unknown word goes both ways: the second later, with every word forgotten. */
enum verdict seccomp_filter_run(const struct sock_filter *code, size_t length, long number,
                                const long *arguments)
{
    struct machine machine = {.known = 1U << A | 1U << X};
    uint16_t branches[MAX_BRANCHES];
    int branch_count = 0;
    enum verdict worst = VERDICT_ALLOW;

    for (size_t at = 0, steps = 0; at < length && steps < MAX_STEPS; steps++) {
        struct sock_filter op = code[at++];
        value left = word_get(&machine, A);
        value right = BPF_SRC(op.code) == BPF_X ? word_get(&machine, X) : op.k;
        bool is_known = left != UNKNOWN && right != UNKNOWN;
        switch (BPF_CLASS(op.code)) {
        case BPF_LD:
            word_set(&machine, A, load(&machine, op, number, arguments));
            break;
        case BPF_LDX:
            word_set(&machine, X, load(&machine, op, number, arguments));
            break;
        case BPF_ST:
            word_set(&machine, op.k % BPF_MEMWORDS, left);
            break;
        case BPF_STX:
            word_set(&machine, op.k % BPF_MEMWORDS, word_get(&machine, X));
            break;
        case BPF_MISC:
            if (BPF_MISCOP(op.code) == BPF_TAX)
                word_set(&machine, X, left);
            else
                word_set(&machine, A, word_get(&machine, X));
            break;
        case BPF_ALU:
            if (BPF_OP(op.code) == BPF_DIV && right <= 0)
                return VERDICT_HARM; /* a division by zero kills */
            word_set(&machine, A, compute_if_known(BPF_OP(op.code), left, right));
            break;
        case BPF_JMP:
            if (BPF_OP(op.code) == BPF_JA) {
                at += op.k;
            } else if (is_known) {
                at += compare(BPF_OP(op.code), left, right) ? op.jt : op.jf;
            } else if (branch_count < MAX_BRANCHES) {
                branches[branch_count++] = (uint16_t)(at + MAX(op.jt, op.jf));
                at += MIN(op.jt, op.jf);
            } else {
                return VERDICT_HARM;
            }
            break;
        default: {
            enum verdict verdict = verdict_of(BPF_RVAL(op.code) == BPF_A ? left : op.k);
            worst = MAX(worst, verdict);
            if (worst == VERDICT_HARM || branch_count == 0)
                return worst;
            at = branches[--branch_count];
            machine.known = 0;
        }
        }
    }
    return VERDICT_HARM;
}
