"""A function's arguments and result, by the calling convention and from DWARF."""

from harness import Program, cases, equal, host_only, only_on

SOURCE = "function/arguments.c"
DESCRIBED = {f"{compiler} {flags}": Program(SOURCE, compiler=compiler, flags=flags)
             for compiler, flags in (("gcc", "-O2 -g"),
                                     ("gcc", "-O0 -gdwarf-4"), ("clang", "-O1 -g"))}
PLAIN = Program(SOURCE, flags="-O2 -g1")
I386 = Program("function/i386.c", arch="x86_64",
               flags="-m32 -O2 -g -nostdlib -static -fno-pie -ffreestanding")
THROWS = Program("function/throws.cc", flags="-O2 -g -static-libstdc++ -static-libgcc")
UNUSED = """
    long total;
    #define LOCAL __attribute__((noinline))
    static LOCAL long dropped(long n) { total += n; return n * 1000 + 7; }
    namespace { struct cart {
        LOCAL long add(long n) { total += n; return n * 1000 + 8; }
        LOCAL long kept(long n) { total -= n; return n * 1000 + 7; }
    }; }
    int main(int count, char **) {
        cart mine;
        dropped(count + 1), mine.add(count + 2);
        return mine.kept(count + 3) != 4007;
    }"""
SLIMMED = {compiler: Program(text=UNUSED, suffix=".cc", compiler=compiler,
                             flags="-O2 -g -static-libstdc++ -static-libgcc")
           for compiler in ("g++", "clang++")}


def by_function(result):
    return {event["probe"].split(":", 2)[2]: event for event in result.events}


@cases(DESCRIBED)
def test_dwarf_names_and_places_them(t, fixture):
    program = t.copy(fixture)
    names = "many narrow with_floats by_value makes_large texts".split()
    events = by_function(t.attach(*(f"uprobe:{program}:{name}" for name in names), "--", program))
    equal(events["many"]["args"], dict(zip("abcdefghij", [*range(1, 10), -10])))
    equal(events["narrow"]["args"], {"a": -1, "b": 65535, "c": -3, "d": 1})
    equal(events["with_floats"]["args"], {"a": None, "b": 2, "c": None, "d": 4})
    assert "floating-point" in events["with_floats"]["errors"]["a"]
    equal([events["by_value"]["args"][name] for name in "pwabcde"],
          [2 << 32 | 1, None, 11, 12, 13, 14, 15])
    equal(events["makes_large"]["args"], {"a": 21})
    texts = events["texts"]["args"]
    equal((texts["name"], texts["key"], type(texts["buffer"])), ("name", "key", int))


@host_only
@cases(DESCRIBED)
def test_scripts_follow_fields(t, fixture):
    program = t.copy(fixture)
    result = t.sdtrace("run", "-q", "-e", f"""uprobe:{program}:walk {{
        $n = args.node;
        printf("%c %d %d %d %d ", $n->tag, $n->value, $n->low, $n->high, $n->negative);
        printf("%d %d %d %s ", $n->number, $n->bytes[1], $n->corner.y, $n->name);
        printf("%d %d %s %d\\n", $n->grid[1][2], $n->settings->level, str($n->text),
               args.node->next->value); }}
        uprobe:{program}:texts {{ printf("%s %s\\n", str(args.name), str(arg0)); }}
        uretprobe:{program}:texts {{ printf("%s\\n", str(retval)); }}""", "--", program)
    equal(result.stdout.strip().splitlines(),
          ["name name", "ame", "n -5 5 300 -7 258 1 9 first 6 -3 words 77"])


def test_results_have_their_types(t):
    program = t.copy(DESCRIBED["clang -O1 -g"])
    names = "narrow texts with_floats by_value".split()
    events = by_function(t.attach(*(f"uretprobe:{program}:{name}" for name in names),
                                  "--", program))
    equal([events[name]["retval"] for name in names], [65532, "ame", None, None])


@host_only
def test_a_filter_follows_fields(t):
    program = t.copy(DESCRIBED["clang -O1 -g"])
    result = t.attach(f"uprobe:{program}:walk", "--sum", "node->next->value", "--", program)
    equal(result.aggregates[0]["sum"], 77)


def test_without_dwarf(t):
    program = t.copy(PLAIN)
    equal(t.attach(f"uprobe:{program}:many", "--", program).args,
          [{f"arg{n}": n + 1 for n in range(6)}])
    result = t.attach(f"uprobe:{program}:many(a, b, c, d, e, f, g, h, i, j:s32)",
                      f"uprobe:{program}:with_floats(a:f64, b:s32, c:f32, d)",
                      f"uretprobe:{program}:texts(retval:str)", "--", program)
    equal(result.args[:2], [dict(zip("abcdefghij", [*range(1, 10), -10])),
                            {"a": None, "b": 2, "c": None, "d": 4}])
    equal(result.events[2]["retval"], "ame")
    result = t.sdtrace("run", "-q", "-e", f"uprobe:{program}:many {{ print((arg6, arg8)); }}",
                       "--", program)
    equal(result.stdout.strip(), "(7, 9)")


def test_classes(t):
    program = t.copy(THROWS)
    result = t.sdtrace("run", "-q", "-o", "out", "-e", f"""
        uprobe:{program}:"app::shape::area(int) const" {{
            print((args.this->inherited, args.this->sides, args.scale)); }}
        uprobe:{program}:"app::tagged" {{ print((args.text->_M_string_length, args.n)); }}""",
                       "--", program)
    equal((t.dir / "out").read_text().split("\n")[:2], ["(5, 3, 7)", "(4, 9)"], result.stderr)


@only_on("x86_64")
def test_32_bit(t):
    program = t.copy(I386)
    result = t.attach(f"uprobe:{program}:on_stack", f"uprobe:{program}:in_registers*",
                      f"uretprobe:{program}:on_stack", "--", program)
    equal(result.args[0], {"a": 7, "wide": -5000000000, "real": 2.5, "text": "narrow"})
    equal(result.events[1]["retval"], -2)
    equal(result.args[2], {"a": 3, "b": 4})


@host_only
@cases(SLIMMED)
def test_what_the_compiler_left_out_is_not_invented(t, fixture):
    program = t.copy(fixture)
    entries = t.attach(f"uprobe:{program}:*cart::*", "--", program)
    equal([args["n"] for args in entries.args], [3, 4])
    dropped, added, kept = t.attach(f"uretprobe:{program}:dropped*",
                                    f"uretprobe:{program}:*cart::add*",
                                    f"uretprobe:{program}:*cart::kept*(retval:s64)",
                                    "--", program).events
    equal((dropped["retval"], kept["retval"]), (None, 4007))
    assert "optimised it away" in dropped["errors"]["retval"]
    assert added["retval"] in (None, 3008)
