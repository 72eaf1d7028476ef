"""programs/ledger.c, and what it is known to do."""

from harness import ROOT, Program

MARKUP = "</svg><script>"
NAMES = ["rent", 'café "x";\n', MARKUP, None]
LEDGER = Program("ledger.c", flags="-O2 -g -pthread",
                 then=f"${{TOOLS}}objcopy --redefine-sym 'withdraw={MARKUP}' ledger")

BEGIN, END = "ledger:begin(id, name:str)", "ledger:end(id)"
ENTRY = "ledger:entry(amount, name:str, rate:f64)"

# `sdtrace record --stack BEGIN END ENTRY -- ledger 12`, by the first release. Never make it anew.
VERSION_1 = ROOT / "tests/fuzz/seeds/recording/version-1.sdt"


def entries(count):
    return [{"amount": i * 7 - 20, "name": NAMES[i % 4], "rate": (i * 7 - 20) / 4}
            for i in range(count)]


def callers(count):
    """The three innermost functions at each entry."""
    return [["post", "deposit" if i % 3 else MARKUP, "transfer_all"] for i in range(count)]


def functions(event):
    return [frame["function"] for frame in event["stack"][:3]]
