# Completion for sdtrace. Commands and options come from --help, and probes from `sdtrace list`.
# shellcheck shell=bash

# Offers the lines of standard input that start with $cur. They are never expanded.
_sdtrace_offer() {
	local line
	while IFS= read -r line; do
		[[ $line == "$cur"* ]] && COMPREPLY+=("${line#"$kept"}")
	done
}

# PROVIDER:NAME of each probe. Files are untrusted: a name that would need quoting is left out.
_sdtrace_labels() {
	"$program" list "$@" 2>/dev/null |
		LC_ALL=C sed -nE 's/^([[:alnum:]_.-]+:[[:alnum:]_.-]+) +[0-9]+ sites? .*/\1/p' | sort -u
}

# The functions of the file in uprobe:FILE:START that start so.
_sdtrace_functions() {
	local rest=${cur#*:} name
	local file=${rest%%:*}
	"$program" list --functions ${pid:+-p "$pid"} -m "${rest#*:}*" -- "${file/#\~\//$HOME/}" \
		2>/dev/null | LC_ALL=C grep -xE '[[:alnum:]_.:]+' | while read -r name; do
		printf '%s\n' "${cur%"$rest"}$file:$name"
	done
}

_sdtrace_probes() {
	local rest=${cur#usdt:} label
	local file=${rest%%:*}
	if [[ $cur == uprobe:*:* || $cur == uretprobe:*:* ]]; then
		_sdtrace_functions
		return
	fi
	if [[ $rest == *:* ]]; then
		_sdtrace_labels ${pid:+-p "$pid"} -- "${file/#\~\//$HOME/}" | while read -r label; do
			printf '%s\n' "$label" "${cur%"$rest"}$file:$label"
		done
	fi
	if [[ $pid ]]; then
		_sdtrace_labels -p "$pid"
	elif [[ $traced ]]; then
		_sdtrace_labels -- "$traced"
	fi
}

_sdtrace_options() {
	"$program" "$1" --help 2>/dev/null | sed -nE 's/^ +(-[[:alnum:]], )?(--[a-z-]+).*/\2/p'
}

_sdtrace_files() {
	compopt -o filenames 2>/dev/null
	_sdtrace_offer < <(compgen -f -- "$cur")
}

_sdtrace() {
	local before=${COMP_LINE:0:COMP_POINT} words all cur kept='' program pid='' traced='' i
	COMPREPLY=()
	# COMP_WORDS is split at colons too, which would tear a probe apart.
	read -ra words <<<"$before"
	read -ra all <<<"$COMP_LINE"
	[[ $before == *[[:space:]] ]] && words+=('')
	cur=${words[-1]}
	program=${words[0]/#\~\//$HOME/}
	[[ $cur == *:* && $COMP_WORDBREAKS == *:* ]] && kept=${cur%"${cur##*:}"}

	if ((${#words[@]} == 2)); then
		_sdtrace_offer < <("$program" --help 2>/dev/null |
			sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')
		return
	fi
	for ((i = 2; i < ${#all[@]}; i++)); do
		case ${all[i]} in
		-p | --pid) pid=${all[i + 1]-} ;;
		--) traced=${all[i + 1]-} && break ;;
		esac
	done
	if ((i < ${#all[@]} && i < ${#words[@]} - 1)); then
		[[ ${words[-2]} == -- && $cur != */* ]] && _sdtrace_offer < <(compgen -c -- "$cur")
		((${#COMPREPLY[@]})) || _sdtrace_files
		return
	fi

	case ${words[1]},${words[-2]},$cur in
	*,-p,* | *,--pid,*) _sdtrace_offer < <(cd /proc && printf '%s\n' [0-9]*) ;;
	*,-u,* | *,--user,*) _sdtrace_offer < <(compgen -u) ;;
	*,--backend,*) _sdtrace_offer < <(printf '%s\n' auto bpf tracefs) ;;
	list,-f,* | list,--format,* | run,-f,* | run,--format,*)
		_sdtrace_offer < <(printf '%s\n' text json) ;;
	*,-f,* | *,--format,*)
		_sdtrace_offer < <(printf '%s\n' text json folded flamegraph pprof perfetto openmetrics) ;;
	*,*,-*) _sdtrace_offer < <(_sdtrace_options "${words[1]}") ;;
	*,-o,* | *,--output,* | *,--provider-file,* | *,--sysroot,* | *,--cgroup,*) _sdtrace_files ;;
	attach,* | record,* | explain,*)
		_sdtrace_offer < <(_sdtrace_probes | sort -u)
		((${#COMPREPLY[@]})) || [[ $cur == *:* ]] || _sdtrace_files
		;;
	*) _sdtrace_files ;;
	esac
	return 0
}

complete -F _sdtrace sdtrace
