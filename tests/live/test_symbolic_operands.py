"""Operands whose symbols only the linker could place give the values that the program prints."""

from harness import Program, cases, equal, host_only, only_on

MARKS = [host_only, only_on("x86_64")]

LIBRARY = Program("symbolic.c", name="libsymbolic.so", flags="-O2 -shared -fPIC -DLIBRARY")
BUILDS = {flags: Program("symbolic.c", flags=f"-O2 {flags}") for flags in (
    "-pie", "-static", "-fPIC -pie", "-fPIC -pie -fuse-ld=lld", "-masm=intel",
    "-fno-pie -no-pie -DSTAP_SDT_ARG_CONSTRAINT=g")}
BUILDS["library"] = Program(name="user", flags="-lsymbolic", needs=[LIBRARY], text="""
int run(int);
extern int global;
int main(int argc, char **argv) { global = 12; return run(argc); }
""")


@cases(BUILDS)
def test_values(t, program):
    path = t.copy(program)
    result = t.attach("symbolic:*", "--", path)
    printed = [[int(word) for word in line.strip("[]").split(",")]
               for line in result.stdout.splitlines()]
    equal(len(printed), 2)
    equal([list(args.values()) for args in result.args], printed)
