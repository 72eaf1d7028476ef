/* Tells the zeros of a failed read from real ones, by the page faults that came with them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A value touches two pages for its number, and two for its head. */
#define MAX_FAULTED_PAGES 64

/* Those that the kernel took while it fetched one record. Zeroed is none. */
struct faults {
	uint64_t pc; /* the thread's, at the time */
	bool are_incomplete;
	uint8_t count;
	struct {
		uint64_t address;
		bool is_repeated;
	} pages[MAX_FAULTED_PAGES];
};

/* Forgets those at any other pc: they belong to system calls. */
void faults_move_to(struct faults *faults, uint64_t pc);
void faults_add(struct faults *faults, uint64_t address);

/*
 * How many of the bytes that were fetched from `address` come before a page that could not be
 * read. They are a number, which has a witness, or an array of words.
 */
size_t faults_readable(const struct faults *faults, uint64_t address, const uint8_t *bytes,
		       size_t size);
