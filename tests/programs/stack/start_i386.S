/* What crt1.o does, for 32-bit programs where only the 32-bit libraries are installed. No CFI. */
	.text
	.globl _start
	.type _start, @function
_start:
	xor %ebp, %ebp
	pop %esi
	mov %esp, %ecx
	and $-16, %esp
	push %eax
	push %esp
	push %edx
	call 1f
1:	pop %ebx
	add $_GLOBAL_OFFSET_TABLE_ + (. - 1b), %ebx
	push $0
	push $0
	push %ecx
	push %esi
	push main@GOT(%ebx)
	call __libc_start_main@PLT
	hlt
	.size _start, . - _start

	.section .note.GNU-stack, "", @progbits
