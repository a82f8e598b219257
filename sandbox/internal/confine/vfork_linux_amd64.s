#include "go_asm.h"
#include "textflag.h"

#define SYS_clone	56
#define SYS_exit_group	231
#define FLAGS	0x104111 // CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD

// func vfork(calls *call, child *int32) int
// The child shares the stack, and never touches it.
TEXT ·vfork(SB), NOSPLIT, $0-24
	CALL	runtime·entersyscall(SB)
	MOVQ	calls+0(FP), BX
	MOVQ	$FLAGS, DI
	XORQ	SI, SI
	MOVQ	child+8(FP), DX
	XORQ	R10, R10
	XORQ	R8, R8
	XORQ	R9, R9
	MOVQ	$SYS_clone, AX
	SYSCALL
	TESTQ	AX, AX
	JEQ	next
	MOVQ	AX, ret+16(FP)
	CALL	runtime·exitsyscall(SB)
	RET

next:
	MOVQ	call_trap(BX), AX
	MOVQ	(call_args+0)(BX), DI
	MOVQ	(call_args+8)(BX), SI
	MOVQ	(call_args+16)(BX), DX
	MOVQ	(call_args+24)(BX), R10
	SYSCALL
	TESTQ	AX, AX
	JMI	fail
	ADDQ	$call__size, BX
	JMP	next

fail:
	NEGQ	AX
	MOVQ	AX, call_errno(BX)

exit:
	MOVQ	$127, DI
	MOVQ	$SYS_exit_group, AX
	SYSCALL
	JMP	exit
