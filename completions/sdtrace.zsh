#compdef sdtrace
# Commands and options come from --help, and probes from `sdtrace list`.

local program=${(Q)words[1]/#\~\//$HOME/} command=$words[2]
local -i dashes=$words[(i)--] pid_at=$words[(i)(-p|--pid)]
local -a found target

# PROVIDER:NAME of each probe. Files are untrusted: a name that would need quoting is left out.
_sdtrace_labels() {
	$program list "$@" 2>/dev/null |
		LC_ALL=C sed -nE 's/^([[:alnum:]_.-]+:[[:alnum:]_.-]+) +[0-9]+ sites? .*/\1/p'
}

if ((CURRENT == 2)); then
	found=(${(f)"$($program --help 2>/dev/null |
		sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) +/\1:/p')"})
	_describe command found
	return
fi
if ((dashes < CURRENT)); then
	shift dashes words
	((CURRENT -= dashes))
	_normal
	return
fi

((pid_at < dashes)) && target=(-p $words[pid_at+1])
case $command,$words[CURRENT-1],$PREFIX in
*,(-p|--pid),*) _pids ;;
*,(-u|--user),*) _users ;;
*,--backend,*) compadd auto bpf tracefs ;;
(list|run),(-f|--format),*) compadd text json ;;
*,(-f|--format),*) compadd text json folded flamegraph pprof perfetto openmetrics ;;
*,*,-*)
	found=(${(f)"$($program $command --help 2>/dev/null |
		sed -nE 's/^ +(-[[:alnum:]], )?(--[a-z-]+)([^ ]*)( [^ ]+)? */\2:/p')"})
	_describe option found
	;;
*,(-o|--output|--provider-file|--sysroot|--cgroup),*) _files ;;
(attach|record|explain),*,(uprobe|uretprobe):*:*)
	local rest=${PREFIX#*:}
	local file=${rest%%:*}
	found=(${(f)"$($program list --functions $target -m "${rest#*:}*" -- \
		${(Q)file/#\~\//$HOME/} 2>/dev/null | LC_ALL=C grep -xE '[[:alnum:]_.:]+')"})
	compadd -Q -- ${PREFIX%$rest}$file:${^found}
	;;
(attach|record|explain),*)
	local rest=${PREFIX#usdt:}
	local file=${rest%%:*}
	if [[ $rest == *:* ]]; then
		found=(${(f)"$(_sdtrace_labels $target -- ${(Q)file/#\~\//$HOME/})"})
		found+=(${PREFIX%$rest}$file:${^found})
	fi
	((!$#target && dashes < $#words)) && target=(-- ${(Q)words[dashes+1]})
	(($#target)) && found+=(${(f)"$(_sdtrace_labels $target)"})
	compadd -Q -a found || _files
	;;
*) _files ;;
esac
