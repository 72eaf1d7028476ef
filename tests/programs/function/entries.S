/* Beginnings of functions, each of which lets an entry probe move, or for one reason does not. */
#define FUNCTION(name) .globl name; .type name, %function; name: .cfi_startproc
#define END(name) .cfi_endproc; .size name, . - name

	.text
#ifdef __x86_64__
FUNCTION(copies)
	mov	%rdi, %rax
	xor	%edi, %edi
	sub	$24, %rsp
	.cfi_adjust_cfa_offset 24
	test	%rax, %rax
	jz	1f
1:	add	$24, %rsp
	.cfi_adjust_cfa_offset -24
	ret
END(copies)

FUNCTION(offsets)
	lea	-7(%rdi), %rax
	add	$0x1000, %rax
	lea	(%rax, %rax), %rdi
	sub	$3, %rsi
	dec	%edx
	movslq	%ecx, %rcx
	push	$0
	.cfi_adjust_cfa_offset 8
	jmp	1f
1:	pop	%rdi
	.cfi_adjust_cfa_offset -8
	ret
END(offsets)

FUNCTION(overwrites)
	and	$1, %rdi
	jz	1f
1:	ret
END(overwrites)

FUNCTION(loops)
	mov	%rdi, %rax
1:	dec	%rax
	jnz	1b
	ret
END(loops)

FUNCTION(restarts)
1:	dec	%rdi
	cmp	$3, %rdi
	jg	1b
	test	%rdi, %rdi
	jz	2f
	jnp	1b
	jmp	1b
2:	ret
END(restarts)

FUNCTION(faults)
	mov	(%rdi), %rax
	jmp	1f
1:	ret
END(faults)

FUNCTION(borrows)
	mov	$2, %eax
	jmp	.Lshared
END(borrows)

FUNCTION(lends)
	mov	$1, %eax
.Lshared:
	test	%rdi, %rdi
	jz	1f
1:	ret
END(lends)

/* The kernel refuses a segment prefix. */
FUNCTION(awkward)
	ds mov	%rdi, %rax
	add	$1, %rax
	ret
END(awkward)
#else
FUNCTION(copies)
	mov	x9, x0
	mov	x0, #0
	sub	sp, sp, #32
	.cfi_adjust_cfa_offset 32
	cbz	x9, 1f
1:	add	sp, sp, #32
	.cfi_adjust_cfa_offset -32
	ret
END(copies)

FUNCTION(offsets)
	sub	x9, x0, #7
	add	x9, x9, #0x1000
	add	x0, x9, x9
	sub	x1, x1, #3
	sub	w2, w2, #1
	sxtw	x3, w3
	b	1f
1:	ret
END(offsets)

FUNCTION(overwrites)
	and	x0, x0, #1
	cbz	x0, 1f
1:	ret
END(overwrites)

FUNCTION(loops)
	mov	x9, x0
1:	subs	x9, x9, #1
	b.ne	1b
	ret
END(loops)

FUNCTION(restarts)
1:	sub	x0, x0, #1
	cmp	x0, #3
	b.gt	1b
	cbz	x0, 2f
	tbz	x0, #0, 1b
	b	1b
2:	ret
END(restarts)

FUNCTION(faults)
	ldr	x9, [x0]
	b	1f
1:	ret
END(faults)

FUNCTION(borrows)
	mov	x9, #2
	b	.Lshared
END(borrows)

FUNCTION(lends)
	mov	x9, #1
.Lshared:
	cbz	x0, 1f
1:	mov	x0, x9
	ret
END(lends)

/* The kernel refuses a literal load. */
FUNCTION(awkward)
	ldr	x9, awkward
	add	x0, x0, #1
	ret
END(awkward)
#endif
	.section .note.GNU-stack, "", %progbits
