/* Fires t:NAME with operands that are spelled out, as no compiler would on request. */
#pragma once

/* clang-format off */
#define NOTE(name, operands, ...)                                                          \
	__asm__ volatile("990: nop\n"                                                      \
			 ".pushsection .note.stapsdt, \"\", \"note\"\n"                    \
			 ".balign 4\n"                                                     \
			 ".4byte 992f-991f, 994f-993f, 3\n"                                \
			 "991: .asciz \"stapsdt\"\n"                                       \
			 "992: .balign 4\n"                                                \
			 "993: .8byte 990b, 0, 0\n"                                        \
			 ".asciz \"t\", \"" #name "\", \"" operands "\"\n"                 \
			 "994: .balign 4\n"                                                \
			 ".popsection" ::__VA_ARGS__                                       \
			 : "memory")
/* clang-format on */
