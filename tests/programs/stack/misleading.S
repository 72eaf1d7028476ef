/* x86-64 code that tempts an analysis into wrong rules. Its CFI says what is true. */
	.macro function name
	.globl \name
	.protected \name
	.type \name, @function
\name:	.cfi_startproc
	.endm

	.macro grow bytes
	lea -\bytes(%rsp), %rsp
	.cfi_adjust_cfa_offset \bytes
	.endm

	.text
/* A call that never returns, with arguments on the stack, and then a case of a switch. */
function switches
	grow 24
	test %edi, %edi
	je 2f
	js 1f
	jmp *%rax
1:	grow 32
	call *%rsi
	.cfi_adjust_cfa_offset -32
	call *%rdx
	call *%rdx
	jmp 2f
2:	grow -24
	ret
	.cfi_endproc

/* The same before a function that has no symbol, and is never seen to return. */
function gives_up
	grow 8
	call dies
	.cfi_endproc
	.cfi_startproc
	grow 32
	call *%rdx
	jmp *%rax
	.cfi_endproc

function dies
	grow 8
	call *%rax
	ud2
	.cfi_endproc

/* A frame pointer that is set up after realigning does not tell where the caller's sp is. */
function realigns
	lea 8(%rsp), %r10
	.cfi_def_cfa %r10, 0
	and $-64, %rsp
	push -8(%r10)
	push %rbp
	mov %rsp, %rbp
	.cfi_escape 0x10, 6, 2, 0x76, 0
	push %r10
	.cfi_escape 0x0f, 3, 0x76, 0x78, 6
	push %rax
	call *%rdx
	ud2
	.cfi_endproc

/* One that is then put to other use. */
function reuses_frame_pointer
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_offset %rbp, -16
	mov %rsp, %rbp
	add %rdi, %rbp
	call *%rdx
	pop %rbp
	.cfi_adjust_cfa_offset -8
	ret
	.cfi_endproc

	.section .note.GNU-stack, "", @progbits
