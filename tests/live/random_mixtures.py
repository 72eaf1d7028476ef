"""Random scripts that mix strings, tuples, structs, maps, loops and actions in every position.

They have no expected output: the point is that the kernel's verifier accepts whatever we do.
"""

import random
import re

PREAMBLE = """struct thing { char name[4]; short items[3]; int last; }
usdt:./subject:subject:tick {
    @number = (int64)1; @text = "a"; @by_text["a"] = (int64)1; @by_pair[(int64)1, "a"] = (int64)1;
    @texts[(int64)1] = "a"; @pairs[(int64)1] = ((int64)1, "a"); @things[0] = *(struct thing *)arg1;
    @count["a"] = count(); @avg = avg((int64)1); @max[(int64)1] = max((int64)1);
    @hist[(int64)1, "a"] = hist(1, 3); @lhist["a"] = lhist(1, 0, 1000, 1);
"""

# <kind> stands for another expression or a block. LEAVES end the recursion.
LEAVES = {
    "int": ["arg0", "pid", "nsecs", "cpu", "@number", "*(int32 *)arg1", "len(@texts)"],
    "text": ["comm", '"abc"', '""', "probe", "str(arg1)", "@text"],
    "pair": ['((int64)2, "two")'],
    "test": ["arg0 > 4"],
}
FORMS = {
    "int": ["<int> + <int>", "<int> * <int>", "<int> / <int>", "<int> % 7", "<int> ^ <int>",
            "@by_text[<text>]", "@by_pair[<pair>]", "@count[<text>]", "@avg", "@max[<int>]",
            "@steps[<int>]++", "@things[<int>].last", "strlen(<text>)", "strstr(<text>, <text>)",
            "strncmp(<text>, <text>, <int>)", "<test> ? <int> : <int>", "<pair>.0", "comm[<int>]",
            "((struct thing *)arg1)->items[<int>]", "((uint8[8])(uint64)<int>)[<int>]",
            "{ let $inner = <int>; $inner + 1 }", "<int> - <int>", "<int> / 1000",
            "{ let $own = <int>; let $at = &$own; *$at + ((int8 *)$at)[<int>] }",
            "((int8[9])<text>)[<int>]"],
    "text": ["str(arg1, <int>)", "str(arg1, 7)", "str(arg1, 5000)", "@texts[<int>]", "<pair>.1",
             "<test> ? <text> : <text>", "str(((struct thing *)arg1)->name)", "comm(<int>)",
             "signal_name(<int>)", "{ let $copy = <text>; str((int8 *)&$copy + <int>, <int>) }"],
    "pair": ["(<int>, <text>)", "@pairs[<int>]", "{ let $both = <pair>; *&$both }"],
    "test": ["<int> < <int>", "<text> == <text>", "<pair> == <pair>", "<test> && <test>",
             "<test> || <test>", "strerror(<int>) == <text>",
             "strcontains(<text>, <text>)", "has_key(@by_text, <text>)",
             "delete(@by_pair, <pair>)"],
}
STATEMENTS = [
    "@by_text[<text>] = <int>;", "@by_pair[<pair>] += <int>;", "@texts[<int>] = <text>;",
    "@pairs[<int>] = <pair>;", "@things[<int>] = *(struct thing *)arg1;", "@text = <text>;",
    "@number *= <int>;", "@count[<text>] = count();", "@avg = avg(<int>);",
    "@max[<int>] = max(<int>);", "@hist[<pair>] = hist(<int>, 3);",
    "@lhist[<text>] = lhist(<int>, 0, 1000, 1);", "print(@count); clear(@count);",
    "zero(@by_text);",
    'printf("%ld %s %r\\n", <int>, <text>, buf(arg1, <int>));', "print(<pair>);", "join(arg1);",
    "if (<test>) { return; }",
]
IN_LOOPS = ["if (<test>) { break; }", "if (<test>) { continue; }"]
OUTSIDE_LOOPS = ["@stacks[ustack(4), comm] = count();"]
# The text, and the kind and spelling of what the loop gives its body.
LOOPS = [("for ($V : 0..(<int> & 3))", "int", "$V"), ("for ($V : @by_text)", "text", "$V.0"),
         ("$V = (int64)0; while ($V++ < 3)", "int", "$V")]


class Mixture:
    def __init__(self, seed):
        self.random, self.variables, self.names = random.Random(seed), [], 0

    def fill(self, form, depth=2):
        self.names += 1
        form = re.sub(r"\$(own|at|copy|both)\b", rf"$\g<1>{self.names}", form)
        first, *rest = form.replace(" < ", " \0 ").split("<")
        parts = (part.partition(">") for part in rest)
        text = first + "".join(self.expression(kind, depth) + after for kind, _, after in parts)
        return text.replace("\0", "<")

    def expression(self, kind, depth):
        leaves = LEAVES[kind] + [name for known, name in self.variables if known == kind] * 2
        is_leaf = not depth or self.random.random() < 0.25
        text = self.random.choice(leaves) if is_leaf else \
            self.fill(self.random.choice(FORMS[kind]), depth - 1)
        return f"(int64)({text})" if kind == "int" else f"({text})"

    def new_name(self):
        self.names += 1
        return f"$v{self.names}"

    def block(self, depth, is_in_loop, *given):
        outer, self.variables = self.variables, self.variables + list(given)
        lines = [self.statement(depth, is_in_loop) for _ in range(self.random.randint(1, 4))]
        self.variables = outer
        return "{\n" + "\n".join(lines) + "\n}"

    def statement(self, depth, is_in_loop):
        choice = self.random.randrange(10)
        if choice == 0:
            kind, name = self.random.choice(["int", "text", "pair"]), self.new_name()
            value = self.expression(kind, 2)
            self.variables.append((kind, name))
            return f"{name} = {value};"
        if choice == 1 and depth:
            return (f"if {self.expression('test', 2)} {self.block(depth - 1, is_in_loop)} "
                    f"else {self.block(depth - 1, is_in_loop)}")
        if choice in (2, 3) and depth:
            (head, kind, value), name = self.random.choice(LOOPS), self.new_name()
            return (self.fill(head.replace("$V", name)) +
                    self.block(depth - 1, True, (kind, value.replace("$V", name))))
        forms = STATEMENTS + (IN_LOOPS if is_in_loop else OUTSIDE_LOOPS)
        return self.fill(self.random.choice(forms))


def mixture(seed):
    generator = Mixture(seed)
    return PREAMBLE + "\n".join(generator.statement(2, False) for _ in range(8)) + "\n}\n"
