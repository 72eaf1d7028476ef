"""Random programs, each written twice: as a script, and as C that fires the probes it runs on.

An expression is the same text in both languages. Every operation is cast to its type, so that C's
promotion to int does not show, and divisors and shift counts are kept where C defines the result.
"""

import random

TYPES = [f"{sign}int{bits}" for bits in (64, 32, 16, 8) for sign in ("", "u")]
ROWS, KEYS = 40, 6
COMPARISONS = ["==", "!=", "<", "<=", ">", ">="]
AGGREGATIONS = {
    "count": len, "sum": sum, "min": min, "max": max,
    "avg": lambda samples: abs(sum(samples)) // len(samples) * (-1 if sum(samples) < 0 else 1),
}


def bits_of(kind):
    return int(kind.partition("int")[2])


class Generator:
    def __init__(self, seed, types=TYPES, divides_signed=True):
        self.random, self.types, self.divides_signed = random.Random(seed), types, divides_signed
        self.variables = {}
        self.script, self.c = [], []

    def number(self, bits):
        edge = 1 << self.random.choice([0, 1, 7, 8, 15, 16, 31, 32, 63])
        return self.random.choice([edge, edge - 1, -edge, self.random.getrandbits(64),
                                   self.random.randrange(10)]) % (1 << bits)

    def leaf(self, kind):
        names = [f"arg{TYPES.index(name)}" for name in self.types] + list(self.variables)
        if self.random.random() < 0.25:
            return f"({kind}){self.number(min(bits_of(kind), 63))}"
        return f"({kind}){self.random.choice(names)}"

    def condition(self, depth):
        if depth and self.random.random() < 0.3:
            left, right = self.condition(depth - 1), self.condition(depth - 1)
            return self.random.choice([f"({left} && {right})", f"({left} || {right})",
                                       f"(!{left})"])
        kind = self.random.choice(self.types)
        return (f"({self.expression(kind, depth)} {self.random.choice(COMPARISONS)} "
                f"{self.expression(kind, depth)})")

    def right_operand(self, operator, kind, depth):
        operand = self.expression(kind, depth)
        if operator in ("<<", ">>"):
            return f"({kind})({operand} & {bits_of(kind) - 1})"
        if operator not in "/%":
            return operand
        if kind.startswith("u"):
            return f"({kind})({operand} | 1)"
        return f"({kind})({self.random.choice(['1 +', '-2 -'])} ({kind})({operand} & 63))"

    def operator(self, kind):
        plain = ["+", "-", "*", "&", "|", "^", "<<"]
        is_full = self.divides_signed or kind.startswith("u")
        return self.random.choice(plain + ["/", "%", ">>"] * is_full)

    def expression(self, kind, depth):
        if not depth:
            return self.leaf(kind)
        form, depth = self.random.randrange(10), depth - 1
        if form == 0:
            return f"({kind})({self.expression(self.random.choice(self.types), depth)})"
        if form == 1:
            return f"({kind})({self.random.choice('-~')}({self.expression(kind, depth)}))"
        if form == 2:
            return (f"({kind})({self.condition(depth)} ? {self.expression(kind, depth)} : "
                    f"{self.expression(kind, depth)})")
        operator = self.operator(kind)
        return (f"({kind})({self.expression(kind, depth)} {operator} "
                f"{self.right_operand(operator, kind, depth)})")

    def add(self, script, c=None):
        self.script.append(script)
        self.c.append(c or script)

    def declare(self):
        name, kind = f"$v{len(self.variables)}", self.random.choice(self.types)
        statement = f"{name} = {self.expression(kind, 2)};"
        self.add(statement, f"{kind} {statement}")
        self.variables[name] = kind

    def assignment(self):
        name, kind = self.random.choice(list(self.variables.items()))
        return f"{name} = {self.expression(kind, 2)};"

    def print_expression(self):
        value = self.expression(self.random.choice(self.types), self.random.randint(1, 3))
        self.add(f'printf("{len(self.script)} %ld\\n", (int64){value});')

    def branch(self):
        self.add(f"if ({self.condition(1)}) {{ {self.assignment()} }} "
                 f"else {{ {self.assignment()} }}")

    def loop(self):
        count, body = self.random.randrange(4), self.assignment()
        body += f" if ({self.condition(0)}) {{ {self.random.choice(['break', 'continue'])}; }} "
        body += self.assignment()
        self.add(f"for ($i : 0..{count}) {{ {body} }}",
                 f"for (int i = 0; i < {count}; i++) {{ {body} }}")

    def key(self):
        return f"(uint64)({self.expression('uint64', 1)} % {KEYS})"

    def use_map(self):
        name, key, value = self.random.choice("ab"), self.key(), self.expression("int64", 2)
        entry, present = f"{name}[{key}]", f"has_{name}[{key}]"
        operator = self.random.choice(["=", "+=", "-=", "*=", "|=", "&=", "^="])
        self.add(*self.random.choice([
            (f"@{entry} {operator} {value};", f"{entry} {operator} {value}; {present} = 1;"),
            (f"@{entry}++;", f"{entry}++; {present} = 1;"),
            (f"_ = delete(@{name}, {key});", f"{entry} = {present} = 0;"),
            (f'printf("%ld %d\\n", @{entry}, has_key(@{name}, {key}));',
             f'printf("%ld %d\\n", {entry}, {present});')]))

    def aggregate(self):
        name, key = self.random.choice(list(AGGREGATIONS)), self.key()
        value = f"(int64){self.expression('int32', 2)}"
        self.add(f"@{name}[{key}] = {name}({'' if name == 'count' else value});",
                 f'printf("sample @{name} %lu %ld\\n", {key}, {value});')

    def write(self, statements, kinds):
        for _ in range(5):
            self.declare()
        for _ in range(statements):
            self.random.choice(kinds)()
        return self

    def script_text(self, path=""):
        return f"usdt:{path}:model:row {{\n" + "\n".join(self.script) + "\n}\n"

    def c_text(self):
        rows = ",\n".join("{" + ", ".join(f"{self.number(64)}ULL" for _ in TYPES) + "}"
                          for _ in range(ROWS))
        body = "\n".join(self.c)
        return f"""
#include <stdint.h>
#include <stdio.h>
#include <sys/sdt.h>
{" ".join(f"typedef {kind}_t {kind};" for kind in TYPES)}
uint64 rows[][8] = {{ {rows} }};
int64 a[{KEYS}], b[{KEYS}];
int has_a[{KEYS}], has_b[{KEYS}];

__attribute__((noipa)) void row({", ".join(f"{kind} arg{i}" for i, kind in enumerate(TYPES))})
{{
DTRACE_PROBE8(model, row, {", ".join(f"arg{i}" for i in range(8))});
{body}
}}

int main(void)
{{
for (int i = 0; i < {ROWS}; i++)
    row({", ".join(f"rows[i][{i}]" for i in range(8))});
for (int key = 0; key < {KEYS}; key++) {{
    if (has_a[key])
        printf("sample @a %d %ld\\n", key, a[key]);
    if (has_b[key])
        printf("sample @b %d %ld\\n", key, b[key]);
}}
}}
"""


def expressions(seed, statements=60):
    g = Generator(seed)
    return g.write(statements, [g.print_expression] * 4 + [g.branch, g.loop])


def map_program(seed, statements=40):
    g = Generator(seed)
    g.add("if (arg0 != arg0) { @a[(uint64)0] = (int64)0; @b[(uint64)0] = (int64)0; }", ";")
    return g.write(statements, [g.use_map] * 3 + [g.aggregate] * 2 + [g.branch])


def portable_expressions(seed, statements=25):
    """Within what every release of bpftrace computes as C does."""
    g = Generator(seed, types=["int64", "uint64"], divides_signed=False)
    return g.write(statements, [g.print_expression])


def results_of(output):
    """The lines that the C program printed, and what its maps hold in the end."""
    lines, samples = [], {}
    for line in output.splitlines():
        if line.startswith("sample "):
            _, name, key, value = line.split()
            samples.setdefault(name, {}).setdefault(key, []).append(int(value))
        elif line:
            lines.append(line)
    return lines, {name: {key: AGGREGATIONS.get(name[1:], sum)(values)
                          for key, values in entries.items()} for name, entries in samples.items()}
