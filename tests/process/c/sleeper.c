/* sleeper WAIT [SETTING...]: one thread, asleep in one system call, with a known value in every register.
 *
 * Each time the wait ends it prints the result and whether its state is whole, then waits again. A byte on
 * stdin ends `read` and `poll`; SIGUSR1 (with SA_RESTART) and SIGUSR2 (without) have handlers. */
#define _GNU_SOURCE
#include <errno.h>
#include <fenv.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

struct state {
    uint64_t rax, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15;
    uint64_t red_zone[16];
    uint64_t vectors[16][4];
};

/* Loads the state, makes the call, and stores the state. */
void call_with(struct state *state);
__asm__(".macro each_register action\n"
        ".set slot, 0\n"
        ".irp name, rax, rdi, rsi, rdx, r10, r8, r9, rbx, rbp, r12, r13, r14, r15\n"
        "\\action \\name\n .set slot, slot + 8\n .endr\n .endm\n"
        ".macro fetch name\n mov slot(%rcx), %\\name\n .endm\n"
        ".macro store name\n mov %\\name, slot(%rcx)\n .endm\n"
        ".text\n"
        "call_with: .irp name, rbx, rbp, r12, r13, r14, r15, rdi\n push %\\name\n .endr\n"
        "mov %rdi, %rcx\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "mov 104 + 8 * \\n(%rcx), %rax\n mov %rax, -128 + 8 * \\n(%rsp)\n"
        "vmovdqu 232 + 32 * \\n(%rcx), %ymm\\n\n .endr\n"
        "each_register fetch\n"
        "syscall\n"
        "mov (%rsp), %rcx\n"
        "each_register store\n"
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
        "mov -128 + 8 * \\n(%rsp), %rax\n mov %rax, 104 + 8 * \\n(%rcx)\n"
        "vmovdqu %ymm\\n, 232 + 32 * \\n(%rcx)\n .endr\n"
        ".irp name, rdi, r15, r14, r13, r12, rbp, rbx\n pop %\\name\n .endr\n"
        "ret\n");

static const char *kind;
static int signal_in_errand;
static volatile sig_atomic_t handled;

static void count_signal(int number) { handled += number > 0; }

/* pthread_create comes here, on the borrowed thread: the moment to dirty its state, or to signal it. */
void *__libc_calloc(size_t count, size_t size);
void *calloc(size_t count, size_t size) {
    if (signal_in_errand) raise(signal_in_errand), signal_in_errand = 0;
    void *memory = __libc_calloc(count, size);
    __asm__ volatile("vzeroall");
    fesetround(FE_TONEAREST);
    errno = ENOMEM;
    return memory;
}

static void set_call(struct state *state, long call, long first, long second, long third, long fourth) {
    state->rax = call, state->rdi = first, state->rsi = second, state->rdx = third, state->r10 = fourth;
}

static void choose_wait(struct state *state) {
    static char byte;
    static int word;
    static uint64_t no_signals;
    static struct timespec nap = {.tv_sec = 1000};
    static struct pollfd input = {.events = POLLIN};
    static struct epoll_event event;
    if (!strcmp(kind, "read")) set_call(state, SYS_read, 0, (long)&byte, 1, 0);
    if (!strcmp(kind, "poll")) set_call(state, SYS_poll, (long)&input, 1, 1000000, 0);
    if (!strcmp(kind, "nanosleep")) set_call(state, SYS_nanosleep, (long)&nap, 0, 0, 0);
    if (!strcmp(kind, "sigsuspend")) set_call(state, SYS_rt_sigsuspend, (long)&no_signals, 8, 0, 0);
    if (!strcmp(kind, "condition")) set_call(state, SYS_futex, (long)&word, FUTEX_WAIT_BITSET_PRIVATE, 0, 0);
    if (!strcmp(kind, "lock")) set_call(state, SYS_futex, (long)&word, FUTEX_WAIT_PRIVATE, 0, 0);
    if (!strcmp(kind, "epoll")) set_call(state, SYS_epoll_wait, epoll_create1(0), (long)&event, 1, -1);
}

static void wait_once(void) {
    struct state before, after;
    sigset_t mask_before = {0}, mask_after = {0};
    for (size_t i = 0; i < sizeof before; i++) ((unsigned char *)&before)[i] = (unsigned char)(rand() | 1);
    choose_wait(&before);
    after = before;
    sigprocmask(SIG_BLOCK, NULL, &mask_before);
    fesetround(FE_DOWNWARD);
    errno = ENOTTY;
    call_with(&after);
    int whole = errno == ENOTTY && fegetround() == FE_DOWNWARD;
    sigprocmask(SIG_BLOCK, NULL, &mask_after);
    before.rax = after.rax;
    whole = whole && !memcmp(&before, &after, sizeof before) && !memcmp(&mask_before, &mask_after, 8);
    printf("%ld handled=%d %s\n", (long)after.rax, handled, whole ? "whole" : "damaged");
    if (!strcmp(kind, "read") && !after.rax) exit(0);
    if (!strcmp(kind, "poll") && after.rax == 1 && getchar() == EOF) exit(0);
}

static void filter_call(unsigned call, unsigned action) {
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code})) exit(2);
}

static void apply(const char *setting) {
    static char stack[1 << 18];
    static ucontext_t coroutine;
    unsigned call;
    sscanf(setting, "signal=%d", &signal_in_errand);
    if (sscanf(setting, "kill=%u", &call) == 1) filter_call(call, SECCOMP_RET_KILL_PROCESS);
    if (sscanf(setting, "fail=%u", &call) == 1) filter_call(call, SECCOMP_RET_ERRNO | ENOSYS);
    if (!strcmp(setting, "undumpable")) prctl(PR_SET_DUMPABLE, 0);
    if (!strcmp(setting, "no-descriptors")) setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3});
    if (!strcmp(setting, "coroutine")) {
        getcontext(&coroutine);
        coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&coroutine, wait_once, 0);
        puts("ready");
        setcontext(&coroutine);
    }
}

int main(int argc, char **argv) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGWINCH);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = count_signal}, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY); /* under Yama, viewers that are not our parent */
    setvbuf(stdout, NULL, _IONBF, 0);
    kind = argv[1];
    for (int i = 2; i < argc; i++) apply(argv[i]);
    puts("ready");
    for (;;) wait_once();
}
