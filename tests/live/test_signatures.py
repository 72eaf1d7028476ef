"""Arguments get their names and types from provider files, with no list in the probe."""

from harness import LIBSTDCXX, PYTHON, Program, SystemFiles, equal, host_only

STORE = Program(name="store", flags="-O2", text=r"""
#include <sys/sdt.h>
int main(int argc, char **argv)
{
    STAP_PROBE4(store, put, "keys do not end here", argc + 3, "label", argc * 1.5);
}
""")
THROWER = Program(name="thrower", suffix=".cc", needs=[LIBSTDCXX], text=r"""
struct Oops {};
int main() { try { throw Oops(); } catch (Oops &) {} }
""")
RUBY = SystemFiles("ruby", "libruby-*.so.?.?")
OLD_THREADS = Program(name="threads", text=r"""
#include <sys/sdt.h>
int main(void) { STAP_PROBE1(libpthread, mutex_entry, (void *)16); }
""")
PROVIDER = ("\ufeff/* saved on Windows */\r\ntypedef const char *text_t;\r\n"
            "provider store {\r\nprobe put(char key[n], int n, text_t label, double share);\r\n};")


def test_provider_file(t):
    t.write("store.d", PROVIDER)
    options = ["--provider-file", "store.d", "--", t.copy(STORE)]
    equal(t.attach("store:put", *options).args,
          [{"key": "keys", "n": 4, "label": "label", "share": 1.5}])
    equal(t.attach("store:put(all:str, _, short:str[2])", *options).args,
          [{"all": "keys do not end here", "n": 4, "short": "la", "share": 1.5}])


def test_exception_type(t):
    [thrown] = t.attach("libstdcxx:throw", "--", t.copy(THROWER)).args
    assert "Oops" in str(thrown["type"])


def test_python_functions(t):
    t.write("calls.py", "def leaf():\n    pass\nfor _ in range(3):\n    leaf()\n")
    result = t.attach("python:function__entry", "--filter", "lineno == 1", "--",
                      t.copy(PYTHON), "-IS", "calls.py")
    calls = [args for args in result.args if args["funcname"] == "leaf"]
    equal([args["filename"].rpartition("/")[2] for args in calls], ["calls.py"] * 3)
    equal({event["probe"] for event in result.events}, {"python:function__entry"})


@host_only
def test_threads_of_an_old_glibc(t):
    equal(t.attach("libpthread:mutex_entry", "--", t.copy(OLD_THREADS)).args, [{"mutex": 16}])


@host_only
def test_ruby(t):
    ruby = t.copy(RUBY)
    t.write("part.rb", "class Oops < StandardError; end\n")
    t.write("main.rb", "load './part.rb'\nbegin\n  raise Oops\nrescue Oops\nend\n"
                       "sizes = [$$, $$, $$]\n")
    result = t.attach("ruby:load__entry", "ruby:raise", "ruby:array__create", "--filter",
                      'filename == "main.rb"', "--", ruby, "--disable-gems", "main.rb",
                      env={"LD_LIBRARY_PATH": str(ruby.parent)})
    for expected in ({"path": "./part.rb", "lineno": 1}, {"classname": "Oops", "lineno": 3},
                     {"length": 3, "lineno": 6}):
        assert expected | {"filename": "main.rb"} in result.args
