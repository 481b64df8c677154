#include "tool/capture/outside/tracee.h"

#include "common/proc/ids.h"
#include "tool/capture/outside/proc_files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>
#include <unistd.h>

/* Results that the kernel turns into a restart or EINTR on the way to user mode. */
enum {
    RESTART_FIRST = 512,
    RESTART_UNLESS_HANDLED = 514,
    RESTART_LAST = 516,
};

static uint64_t field_number(const char *text, const char *label, int base)
{
    const char *at = strstr(text, label);
    return at ? strtoull(at + strlen(label), NULL, base) : 0;
}

bool tracee_state_read(pid_t pid, pid_t tid, struct tracee_state *state)
{
    char text[8192];
    const char *last =
        proc_read(pid, tid, "schedstat", text, sizeof text) > 0 ? strrchr(text, ' ') : NULL;
    state->runs = last ? strtoull(last, NULL, 10) : 0;
    state->ran_ns = last ? strtoull(text, NULL, 10) : 0;
    if (proc_read(pid, tid, "status", text, sizeof text) <= 0)
        return false;
    state->is_runnable = strstr(text, "\nState:\tR") != NULL;
    state->parent = proc_process_after(text, "\nPPid:");
    state->sleeps = field_number(text, "\nvoluntary_ctxt_switches:", 10);
    return true;
}

static bool registers_read(pid_t tid, struct user_regs_struct *registers)
{
    struct iovec into = {registers, sizeof *registers};
    return ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &into) == 0 &&
           into.iov_len == sizeof *registers;
}

bool tracee_was_waiting(const struct tracee *tracee)
{
    return tracee->call >= 0 && (tracee->result == -EINTR || (tracee->result <= -RESTART_FIRST &&
                                                              tracee->result >= -RESTART_LAST));
}

enum file_kind {
    FILE_PROMPT, /* on a disk, or non-blocking */
    FILE_MEMORY, /* /dev/zero, /dev/urandom and the like */
    FILE_BLOCKING,
};

G_GNUC_UNUSED static enum file_kind file_kind_find(const struct tracee *tracee, int fd)
{
    char name[64];
    char text[256];
    struct statx file;
    struct proc_path path = proc_descriptor_path(tracee->pid, tracee->tid, fd);
    if (statx(AT_FDCWD, path.text, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0 ||
        S_ISREG(file.stx_mode))
        return FILE_PROMPT;
    if (S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEM_MAJOR)
        return FILE_MEMORY;
    snprintf(name, sizeof name, "fdinfo/%d", fd);
    return proc_read(tracee->pid, tracee->tid, name, text, sizeof text) > 0 &&
                   !(field_number(text, "flags:", 8) & O_NONBLOCK)
               ? FILE_BLOCKING
               : FILE_PROMPT;
}

bool tracee_call_may_sleep(const struct tracee *tracee)
{
    switch (tracee->call) {
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
#if defined(__x86_64__)
        return file_kind_find(tracee, (int)tracee->registers.rdi) == FILE_BLOCKING;
#endif
    case SYS_sendfile:
    case SYS_splice:
    case SYS_ioctl:
    case SYS_fcntl:
    case SYS_flock:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_msync:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_msgrcv:
    case SYS_msgsnd:
    case SYS_mq_timedreceive:
    case SYS_mq_timedsend:
    case SYS_io_getevents:
    case SYS_io_pgetevents:
    case SYS_io_uring_enter:
    case SYS_clone:
    case SYS_clone3:
        return true;
    default:
        return false;
    }
}

#if defined(__x86_64__)

enum {
    SYSCALL_BYTES = 2,
    TRANSFER_MAX_BYTES = 0x7ffff000, /* that one call moves */
};

bool tracee_load(struct tracee *tracee)
{
    if (!registers_read(tracee->tid, &tracee->registers))
        return false;
    tracee->call = (long)tracee->registers.orig_rax;
    tracee->result = (long)tracee->registers.rax;
    /* A stop can come after the kernel has rewound a call for its restart. Then rax has the call's
     * number, and only rcx still has the address after the instruction. */
    if (tracee->call >= 0 && tracee->registers.rcx == tracee->registers.rip + SYSCALL_BYTES)
        tracee->result = -RESTART_FIRST;
    return true;
}

struct thread_registers tracee_registers(const struct tracee *tracee)
{
    const struct user_regs_struct *r = &tracee->registers;
    return (struct thread_registers){r->rip,
                                     {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp,
                                      r->rsp, r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14,
                                      r->r15}};
}

/* With glibc and musl alike, that is the thread pointer. */
uintptr_t tracee_handle(const struct tracee *tracee)
{
    return tracee->registers.fs_base;
}

static void result_write(const struct tracee *tracee, long result)
{
    struct user_regs_struct registers = tracee->registers;
    registers.rax = (uint64_t)result;
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &registers);
}

void tracee_restart_wait(const struct tracee *tracee)
{
    /* close() has done its work whatever it returns. */
    if (tracee->call >= 0 && tracee->call != SYS_close && tracee->result == -EINTR)
        result_write(tracee, -RESTART_UNLESS_HANDLED);
}

static struct msghdr message_read(const struct tracee *tracee)
{
    struct msghdr message = {0};
    process_memory_read(tracee->tid, &message, tracee->registers.rsi, sizeof message);
    return message;
}

static size_t vector_read(const struct tracee *tracee, struct iovec *buffers, uint64_t address,
                          size_t count)
{
    size_t size_bytes = MIN(count, IOV_MAX) * sizeof buffers[0];
    return process_memory_read(tracee->tid, buffers, address, size_bytes) / sizeof buffers[0];
}

/* Returns their count. A transfer between two files has one, with only a length. */
static size_t buffers_read(const struct tracee *tracee, struct iovec buffers[IOV_MAX])
{
    const struct user_regs_struct *r = &tracee->registers;
    switch (tracee->call) {
    case SYS_readv:
    case SYS_writev:
        return vector_read(tracee, buffers, r->rsi, r->rdx);
    case SYS_recvmsg:
    case SYS_sendmsg: {
        struct msghdr message = message_read(tracee);
        return vector_read(tracee, buffers, (uintptr_t)message.msg_iov, message.msg_iovlen);
    }
    case SYS_getrandom:
        buffers[0] = (struct iovec){(void *)r->rdi, r->rsi};
        return 1;
    case SYS_sendfile:
        buffers[0] = (struct iovec){NULL, r->r10};
        return 1;
    case SYS_splice:
    case SYS_copy_file_range:
        buffers[0] = (struct iovec){NULL, r->r8};
        return 1;
    default:
        buffers[0] = (struct iovec){(void *)r->rsi, r->rdx};
        return 1;
    }
}

/* What is left of the buffer that the transfer stopped in. It is empty if the transfer is whole. */
static struct iovec piece_next(const struct tracee *tracee)
{
    size_t done_bytes = (size_t)tracee->result;
    struct iovec pieces[IOV_MAX];
    size_t count = buffers_read(tracee, pieces);
    for (size_t i = 0; i < count; done_bytes -= pieces[i++].iov_len) {
        if (done_bytes < pieces[i].iov_len)
            return (struct iovec){
                (void *)((uintptr_t)pieces[i].iov_base + done_bytes),
                MIN(pieces[i].iov_len - done_bytes, (size_t)(TRANSFER_MAX_BYTES - tracee->result))};
    }
    return (struct iovec){0};
}

static bool file_is_pipe(const struct tracee *tracee, int fd)
{
    struct statx file;
    struct proc_path path = proc_descriptor_path(tracee->pid, tracee->tid, fd);
    return statx(AT_FDCWD, path.text, AT_STATX_DONT_SYNC, STATX_TYPE, &file) != 0 ||
           S_ISFIFO(file.stx_mode);
}

/* A datagram is whole however short it is. Descriptors that come with the rest of a Unix stream
 * would be lost, since the rest is received without a buffer for them. */
static bool receive_insists(const struct tracee *tracee, uint64_t flags, bool takes_control)
{
    int fd = (int)tracee->registers.rdi;
    if ((flags & (MSG_WAITALL | MSG_DONTWAIT | MSG_PEEK | MSG_OOB | MSG_ERRQUEUE)) != MSG_WAITALL ||
        file_kind_find(tracee, fd) != FILE_BLOCKING)
        return false;
    char protocol[64] = "";
    struct proc_path path = proc_descriptor_path(tracee->pid, tracee->tid, fd);
    getxattr(path.text, "system.sockprotoname", protocol, sizeof protocol - 1);
    return !takes_control && (strstr(protocol, "TCP") || strstr(protocol, "STREAM"));
}

/* The program counts its zero-copy calls, to match their completions. */
static bool send_insists(const struct tracee *tracee, uint64_t flags)
{
    return !(flags & (MSG_DONTWAIT | MSG_ZEROCOPY)) &&
           file_kind_find(tracee, (int)tracee->registers.rdi) == FILE_BLOCKING;
}

/* Whether the call goes on until it has moved everything. A stop never cuts read() or write() of a
 * file, and a transfer from a file into a pipe ends when the pipe is full. */
static bool call_insists(const struct tracee *tracee)
{
    const struct user_regs_struct *r = &tracee->registers;
    switch (tracee->call) {
    case SYS_getrandom:
    case SYS_copy_file_range:
        return true;
    case SYS_read:
    case SYS_readv:
        return file_kind_find(tracee, (int)r->rdi) == FILE_MEMORY;
    case SYS_write:
    case SYS_writev:
        return send_insists(tracee, 0);
    case SYS_sendto:
        return send_insists(tracee, r->r10);
    case SYS_sendmsg:
        return send_insists(tracee, r->rdx);
    case SYS_recvfrom:
        return receive_insists(tracee, r->r10, false);
    case SYS_recvmsg:
        return receive_insists(tracee, r->rdx, message_read(tracee).msg_control != NULL);
    case SYS_sendfile:
        return !file_is_pipe(tracee, (int)r->rdi);
    case SYS_splice:
        return !file_is_pipe(tracee, (int)r->rdx);
    default:
        return false;
    }
}

/* The call that moves `piece`. The kernel has advanced the files' offsets, and a message's address
 * and control data went with its first bytes. */
static struct user_regs_struct piece_call(const struct tracee *tracee, struct iovec piece)
{
    struct user_regs_struct r = tracee->registers;
    r.rax = (uint64_t)tracee->call;
    switch (tracee->call) {
    case SYS_getrandom:
        r.rdi = (uintptr_t)piece.iov_base;
        r.rsi = piece.iov_len;
        return r;
    case SYS_sendfile:
        r.r10 = piece.iov_len;
        return r;
    case SYS_splice:
        r.r9 |= SPLICE_F_NONBLOCK; /* it would have ended at an empty pipe */
        r.r8 = piece.iov_len;
        return r;
    case SYS_copy_file_range:
        r.r8 = piece.iov_len;
        return r;
    case SYS_readv:
    case SYS_writev:
        r.rax = tracee->call == SYS_readv ? SYS_read : SYS_write;
        break;
    case SYS_recvmsg:
    case SYS_sendmsg:
        r.rax = tracee->call == SYS_recvmsg ? SYS_recvfrom : SYS_sendto;
        r.r10 = r.rdx;
        r.r8 = r.r9 = 0;
        break;
    default:
        break;
    }
    if (r.rax == SYS_sendto) /* a call that has sent some bytes raises no SIGPIPE */
        r.r10 = (r.r10 | MSG_NOSIGNAL) & ~(uint64_t)MSG_FASTOPEN;
    r.rsi = (uintptr_t)piece.iov_base;
    r.rdx = piece.iov_len;
    return r;
}

/* Sends the thread back to its system-call instruction, to move the next piece. */
static bool piece_start(struct tracee *tracee)
{
    struct iovec piece = piece_next(tracee);
    struct user_regs_struct r = piece_call(tracee, piece);
    r.rip -= SYSCALL_BYTES;
    tracee->piece_bytes = piece.iov_len;
    return piece.iov_len > 0 && ptrace(PTRACE_SETREGS, tracee->tid, 0, &r) == 0 &&
           ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0) == 0;
}

bool tracee_transfer_resume(struct tracee *tracee)
{
    bool is_after_call = tracee->registers.rcx == tracee->registers.rip;
    return is_after_call && tracee->result > 0 && call_insists(tracee) && piece_start(tracee);
}

bool tracee_transfer_step(struct tracee *tracee)
{
    struct user_regs_struct now;
    if (!registers_read(tracee->tid, &now))
        return false;
    long moved_bytes = (long)now.rax;
    if (moved_bytes == -ENOSYS) /* it is entering the call */
        return ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0) == 0;
    tracee->result += MAX(moved_bytes, 0);
    return (size_t)moved_bytes == tracee->piece_bytes && piece_start(tracee);
}

void tracee_transfer_end(struct tracee *tracee)
{
    result_write(tracee, tracee->result);
}

#else

/* By the time of the stop, arm64's kernel has forgotten the call and overwritten its first argument
 * with the result. So the call is told by its instruction, and cannot be made again. */
bool tracee_load(struct tracee *tracee)
{
    static const uint32_t svc = 0xd4000001;
    if (!registers_read(tracee->tid, &tracee->registers))
        return false;
    uint32_t code[2] = {0};
    process_memory_read(tracee->tid, code, tracee->registers.pc - sizeof svc, sizeof code);
    tracee->call = code[0] == svc || code[1] == svc ? (long)tracee->registers.regs[8] : -1;
    tracee->result = code[1] == svc ? -RESTART_FIRST : (long)tracee->registers.regs[0];
    return true;
}

struct thread_registers tracee_registers(const struct tracee *tracee)
{
    struct thread_registers registers = {.pc = tracee->registers.pc};
    memcpy(registers.general, tracee->registers.regs, sizeof tracee->registers.regs);
    registers.general[ARCH_SP] = tracee->registers.sp;
    return registers;
}

uintptr_t tracee_handle(const struct tracee *tracee)
{
    (void)tracee;
    return 0;
}

void tracee_restart_wait(const struct tracee *tracee)
{
    (void)tracee;
}

bool tracee_transfer_resume(struct tracee *tracee)
{
    (void)tracee;
    return false;
}

bool tracee_transfer_step(struct tracee *tracee)
{
    (void)tracee;
    return false;
}

void tracee_transfer_end(struct tracee *tracee)
{
    (void)tracee;
}

#endif
