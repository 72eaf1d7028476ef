#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/command.h"
#include "cmd/options.h"
#include "output/file.h"
#include "query/replay.h"

struct report {
	struct options options;
	struct reader_options input;
	struct reader *reader;
	struct replay *replay;
	struct sink *sink;
	bool is_misused;
};

static int open_input(struct report *report, struct error *err)
{
	const struct options *options = &report->options;
	const char *path = options->words.items[0];
	bool is_standard = file_is_standard_stream(path);
	struct stat input, output;

	report->input = (struct reader_options){
		.fd = is_standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY),
		.name = is_standard ? "standard input" : path,
		.sysroot = options->sysroot,
		.with_lines = options->tracer.with_lines,
	};
	if (report->input.fd < 0 && errno == EACCES)
		return error_set(err, EACCES,
				 "cannot open %s: permission denied; a recording is private to its "
				 "owner, who can pass it on with chown",
				 path);
	if (report->input.fd < 0 || fstat(report->input.fd, &input))
		return error_from_errno(err, "cannot open %s", report->input.name);
	if (options->sink.path && !stat(options->sink.path, &output) && S_ISREG(output.st_mode) &&
	    input.st_dev == output.st_dev && input.st_ino == output.st_ino)
		return error_set(err, EEXIST,
				 "-o %s would overwrite the recording; choose another name",
				 options->sink.path);
	return reader_open(&report->input, &report->reader, err);
}

static int run_report(struct report *report, struct error *err)
{
	struct options *options = &report->options;
	struct replay_options replay = {
		.query = &options->query,
		.probes = options->words.items + 1,
		.probe_count = options->words.count - 1,
		.interval_ns = options->tracer.loop.interval_ns,
	};
	const struct recording *recording;
	int result = open_input(report, err);

	if (result)
		return result;
	recording = reader_recording(report->reader);
	if (options->tracer.with_lines && !recording->has_lines)
		return error_set(err, ENOENT,
				 "the recording has no source lines; record again with --stack "
				 "--lines, or with --stack=raw");
	result = replay_new(&replay, report->reader, &report->replay, err);
	report->is_misused = result == -EINVAL;
	if (result)
		return result;
	options->sink.is_replay = true;
	options->sink.wall_offset_ns = recording->wall_offset_ns;
	result = sink_open(&options->sink, &report->sink, err);
	return result ? result : replay_run(report->replay, report->sink, err);
}

int command_report(int argc, char **argv)
{
	struct report report = { .input.fd = -1 };
	int status = options_parse(FOR_REPORT, argc, argv, &report.options);
	struct error err;

	if (status == OPTIONS_PARSED && run_report(&report, &err) < 0) {
		notice("%s", err.message);
		status = report.is_misused ? STATUS_USAGE : STATUS_FAILED;
	} else if (status == OPTIONS_PARSED) {
		status = STATUS_DONE;
	}
	if (report.sink)
		report.sink->free(report.sink);
	replay_free(report.replay);
	reader_free(report.reader);
	if (report.input.fd >= 0)
		close(report.input.fd);
	options_free(&report.options);
	return status;
}
