"""Random programs whose probes have known values, in every operand form that compilers write."""

import random
import struct

INTEGERS = {f"{sign}int{bits}_t": (bits, not sign)
            for sign in ("", "u") for bits in (8, 16, 32, 64)}
TYPES = [*INTEGERS, "float", "double"]

# For each form: a definition, a parameter, what is passed for it, and the probe's argument.
FORMS = [
    ("", "", "", "({type}){value}"),
    ("", "{type} {name}", "{value}", "{name}"),
    ("{type} {name}_data = {value};", "{type} *{name}", "&{name}_data", "*{name}"),
    ("{type} {name}_data[] = {items};", "{type} *{name}", "{name}_data", "{name}[2]"),
    ("{type} {name}_data[] = {items};", "{type} *{name}", "{name}_data", "{name}[two]"),
    ("{type} {name}_data[] = {items};", "{type} *{name}", "{name}_data + 3", "{name}[minus_one]"),
    ("{type} {name}_data[] = {items};", "{type} *{name}", "{name}_data", "{name}[unsigned_two]"),
    ("struct {name}_s {{ char pad[5000]; {type} member; }} {name}_data = {{ {{1}}, {value} }};",
     "struct {name}_s *{name}", "&{name}_data", "{name}->member"),
    ("{type} {name} = {value};", "", "", "{name}"),
    ("{type} {name}[] = {items};", "", "", "{name}[2]"),
    ("{type} {name}[] = {items};", "", "", "{name}[two]"),
    ("static volatile {type} {name} = {value};", "", "", "{name}"),
    ("__thread {type} {name} = {value};", "", "", "{name}"),
    ("__thread {type} {name}[] = {items};", "", "", "{name}[two]"),
]


def as_float32(number):
    return struct.unpack("f", struct.pack("f", number))[0]


def random_value(rng, kind):
    if kind not in INTEGERS:
        number = rng.choice([0.0, rng.uniform(-10, 10), rng.uniform(-1e30, 1e30)])
        return as_float32(number) if kind == "float" else number
    bits, is_signed = INTEGERS[kind]
    least = -(1 << bits - 1) if is_signed else 0
    most = least + (1 << bits) - 1
    return rng.choice([least, most, -1 if is_signed else 1, rng.randint(least, most),
                       rng.randint(least, most)])


def literal(kind, value):
    return f"({kind}){value % (1 << 64):#x}ULL" if kind in INTEGERS else value.hex()


class Generated:
    """`text` is the program; `expected` has the (type, value) pairs of t:p0, t:p1 and so on."""

    def __init__(self, seed, float_constants=True, probes=16):
        self.float_constants = float_constants
        self.rng, self.expected = random.Random(seed), []
        functions, calls = zip(*(self.probe(number) for number in range(probes)))
        self.text = "\n".join([
            "#include <stdint.h>", "#include <sys/sdt.h>",
            "volatile long opaque_two = 2;", *functions,
            "int main(void) {", *calls, "return 0; }", ""])

    def argument(self, name):
        form = self.rng.choice(FORMS)
        # gcc cannot write most float constants as an aarch64 operand.
        kind = self.rng.choice(TYPES if form[0] or form[1] or self.float_constants else [*INTEGERS])
        items = [random_value(self.rng, kind) for _ in range(4)]
        self.expected[-1].append((kind, items[2]))
        spelled = ", ".join(literal(kind, item) for item in items)
        return [part.format(type=kind, name=name, value=literal(kind, items[2]),
                            items=f"{{ {spelled} }}") for part in form]

    def probe(self, number):
        count = self.rng.choice([1, 2, 3, 4, 6, 9, 12])
        self.expected.append([])
        definitions, parameters, passed, arguments = zip(
            *(self.argument(f"v{number}_{i}") for i in range(count)))
        parameters = [*filter(None, parameters), "long two, int minus_one, unsigned unsigned_two"]
        passed = [*filter(None, passed), "opaque_two, 1 - opaque_two, opaque_two"]
        function = "\n".join([
            *definitions,
            f"__attribute__((noinline, weak)) void f{number}({', '.join(parameters)})",
            f"{{ STAP_PROBE{count}(t, p{number}, {', '.join(arguments)}); }}"])
        return function, f"f{number}({', '.join(passed)});"
