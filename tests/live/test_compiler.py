"""The code generator's own hard parts: floats without float instructions, and large programs."""

import math
import random
import struct

from harness import GUEST, Program, equal, only_on


def as_float32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def float_samples():
    chance = random.Random(7)
    edges = [0.0, -0.0, 0.5, -0.999, 1.0, 2.0**31, 2.0**63, -(2.0**63), 2.0**64, 1e30, -1e30,
             5e-324, 1e-40, math.inf, -math.inf, math.nan]
    numbers = edges + [chance.uniform(-1, 1) * 2.0 ** chance.randint(-8, 70) for _ in range(150)]
    return [(wide, as_float32(chance.choice([wide, chance.choice(numbers)])),
             chance.choice([chance.getrandbits(62) >> chance.randint(0, 60), 0, -1]))
            for wide in numbers]


def c_float(number):
    if math.isnan(number):
        return "NAN"
    return number.hex() if math.isfinite(number) else ("-" if number < 0 else "") + "INFINITY"


SAMPLES = float_samples()
FLOATS = Program(name="floats", flags="-O2", text="""
#include <math.h>
#include <sys/sdt.h>
__attribute__((noipa)) void fire(double a, float b, long c) { STAP_PROBE3(t, floats, a, b, c); }
int main(void) {
""" + "".join(f"fire({c_float(a)}, {c_float(b)}, {c}L);\n" for a, b, c in SAMPLES) + "}\n")


def saturated(number):
    if math.isnan(number):
        return 0
    return int(max(-(2**63), min(2**63 - 1, number)))


def test_floats_convert_and_compare_as_the_processor_does(t):
    script = r"""usdt::t:floats {
        printf("%ld %ld %d %d %d %d %d\n", (int64)arg0, (int64)arg1, arg0 < arg1, arg0 == arg1,
               arg0 != arg0, arg0 >= arg2, -arg0 > 0);
    }"""
    lines = t.sdtrace("run", "-q", "-e", script, "--", t.copy(FLOATS)).stdout.strip().split("\n")
    equal([[int(word) for word in line.split()] for line in lines],
          [[saturated(a), saturated(b), a < b, a == b, a != a, a >= float(c), -a > 0]
           for a, b, c in SAMPLES])


SITES = 1800
VARIED = Program(name="varied", flags="-O1", text="#include <sys/sdt.h>\nint main(void) {\n"
                 + "".join(f"STAP_PROBE1(t, site, {i * 3});\n" for i in range(SITES))
                 + "STAP_PROBE1(t, once, 5);\n}\n")


@only_on("host", "aarch64-6.12")
def test_each_site_fetches_its_own_operand(t):
    """So many that they need several programs."""
    result = t.attach("t:site", "--", t.copy(VARIED))
    equal([args["arg0"] for args in result.args], [i * 3 for i in range(SITES)])


def run_once(t, script):
    path = t.write("long.bt", script)
    return t.sdtrace("run", "-q", path, "--", t.copy(VARIED)).stdout.split()


def test_many_clauses_on_one_site_run_in_order(t):
    count = 60 if GUEST else 300
    script = "".join(f'usdt::t:once /arg0 != {i}/ {{ printf("%d\\n", arg0 + {i}); }}\n'
                     for i in range(count))
    equal(run_once(t, script), [str(5 + i) for i in range(count) if i != 5])


def test_control_leaves_a_long_block(t):
    """A long block becomes several functions, and each way out has to cross them."""
    filler = "$sum += arg0 + $i;\n" * 100
    script = f"""usdt::t:once {{
        $sum = (int64)0;
        for ($i : 0..10) {{
            {filler} if ($i == 1) {{ continue; }}
            {filler} if ($i == 2) {{ break; }}
            {filler}
        }}
        print($sum);
        for ($i : 0..10) {{ {filler} if ($i == 1) {{ print($sum); return; }} {filler} }}
        print("not reached");
    }}"""
    first = 100 * (3 * 5 + 1 * 6 + 2 * 7)
    equal(run_once(t, script), [str(first), str(first + 100 * (2 * 5 + 6))])
