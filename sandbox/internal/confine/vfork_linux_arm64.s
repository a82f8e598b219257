#include "go_asm.h"
#include "textflag.h"

#define SYS_clone	220
#define SYS_exit_group	94
#define FLAGS	0x104111 // CLONE_VM | CLONE_VFORK | CLONE_PARENT_SETTID | SIGCHLD

// func vfork(calls *call, child *int32) int
// The child shares the stack, and never touches it.
TEXT ·vfork(SB), NOSPLIT, $0-24
	BL	runtime·entersyscall(SB)
	MOVD	calls+0(FP), R9
	MOVD	$FLAGS, R0
	MOVD	ZR, R1
	MOVD	child+8(FP), R2
	MOVD	ZR, R3
	MOVD	ZR, R4
	MOVD	ZR, R5
	MOVD	$SYS_clone, R8
	SVC
	CBZ	R0, next
	MOVD	R0, ret+16(FP)
	BL	runtime·exitsyscall(SB)
	RET

next:
	MOVD	call_trap(R9), R8
	MOVD	(call_args+0)(R9), R0
	MOVD	(call_args+8)(R9), R1
	MOVD	(call_args+16)(R9), R2
	MOVD	(call_args+24)(R9), R3
	SVC
	TBNZ	$63, R0, fail
	ADD	$call__size, R9
	B	next

fail:
	NEG	R0, R0
	MOVD	R0, call_errno(R9)

exit:
	MOVD	$127, R0
	MOVD	$SYS_exit_group, R8
	SVC
	B	exit
