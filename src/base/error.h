#pragma once

/* Why a call failed, worded for the user: the cause, then the remedy. */
struct error {
	char message[4096];
};

/* Words the failure and returns -code. The arguments may point into err. */
int error_set(struct error *err, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* "; " and what to do about an errno that means a limit was reached; for any other, "". */
const char *error_remedy(int code);

/* Appends ": ", the text of errno and its remedy, and returns -errno. */
int error_from_errno(struct error *err, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Writes "sdtrace: ..." to standard error. Control bytes but newline and tab are escaped. */
void notice(const char *format, ...) __attribute__((format(printf, 1, 2)));
