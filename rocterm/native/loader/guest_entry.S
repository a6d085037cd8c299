/* Where a borrowed thread enters the guest, and how it gets back with no help from the viewer.
 *
 * The viewer changes three registers, in one step: %rip comes here, %rsp points at a struct loader_errand
 * beneath the red zone, and %rcx, which a system call destroys anyway, holds the old %rip.
 *
 * The kernel then ends the interrupted call as it always does. To restart it, it steps %rip back by two
 * bytes and puts the call's number in %rax. If a signal handler broke the wait, it leaves %rip alone and
 * puts -EINTR there. Hence the two entrances. */

#define ERRAND_STACK_POINTER 24
#define SYSCALL_BYTES 2
#define EINTR 4
#define SAVED_REGISTERS 80
#define XSAVE_BYTES 4096
#define XSAVE_HEADER 512
#define XSAVE_PARTS 0x800ff /* x87, SSE, AVX, MPX, AVX-512 and APX: all that C code may change */

    .section .entry, "ax"
    .globl guest_entry
guest_entry:
    jmp 1f /* two bytes long */
    jmp 2f
1:  lea -SYSCALL_BYTES(%rcx), %rcx
2:  pushfq
    push %rdi
    push %rsi
    push %rdx
    push %r8
    push %r9
    push %r10
    push %rcx
    push %rax
    push %rbp
    mov %rsp, %rbp

    cld
    sub $XSAVE_BYTES, %rsp
    and $-64, %rsp
    lea XSAVE_HEADER(%rsp), %rdi
    xor %eax, %eax
    mov $8, %ecx
    rep stosq
    mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xsave64 (%rsp)

    lea SAVED_REGISTERS(%rbp), %rdi
    call guest_run_errand
    test %al, %al
    jz 3f
    cmpq $0, 8(%rbp) /* a signal has broken the wait: unless it is over already, end it now */
    jl 3f
    movq $-EINTR, 8(%rbp)
    addq $SYSCALL_BYTES, 16(%rbp)

3:  mov $XSAVE_PARTS, %eax
    xor %edx, %edx
    xrstor64 (%rsp)
    leave
    pop %rax
    pop %rcx
    pop %r10
    pop %r9
    pop %r8
    pop %rdx
    pop %rsi
    pop %rdi
    popfq
    mov ERRAND_STACK_POINTER(%rsp), %rsp
    notrack jmp *%rcx

    .section .note.GNU-stack, "", @progbits
