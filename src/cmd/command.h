#pragma once

#define VERSION_LINE "sdtrace 0.1.0"

enum exit_status {
	STATUS_DONE = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
};

/* Each takes the words from its own name on, and returns the exit status. */
int command_list(int argc, char **argv);
int command_attach(int argc, char **argv);
int command_run(int argc, char **argv);
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_explain(int argc, char **argv);
int command_doctor(int argc, char **argv);
