"""Markers, and finding the tests of a module in tests/live."""

import importlib
import sys
import types

from .fixtures import Fixture
from .machine import ROOT

LIVE = ROOT / "tests/live"
DEFAULT_TIMEOUT_SECONDS = 180


def marker(**marks):
    def mark(function):
        function.marks = {**getattr(function, "marks", {}), **marks}
        return function

    return mark


host_only = marker(host_only=True)
guest_only = marker(guest_only=True)
full_only = marker(full_only=True)
full_in_guests = marker(full_in_guests=True)
unprivileged = marker(unprivileged=True)


def only_on(*places):
    """Each place is an architecture, a guest's name or "host"."""
    return marker(places=places)


def timeout(seconds):
    return marker(timeout=seconds)


def cases(values):
    """One test for each value, called as test(t, value). A dict's keys name its values."""
    return marker(cases=values if isinstance(values, dict) else {str(v): v for v in values})


class Test:
    def __init__(self, module, function, name, args):
        self.module, self.function, self.args = module.__name__, function, args
        self.name = f"{module.__name__.removeprefix('test_')}.{name.removeprefix('test_')}"
        self.marks = {}
        for mark in getattr(module, "MARKS", ()):
            self.marks.update(mark(types.SimpleNamespace()).marks)
        self.marks.update(getattr(function, "marks", {}))
        self.timeout = self.marks.get("timeout", DEFAULT_TIMEOUT_SECONDS)

    def applies(self, arch, guest, full):
        if self.marks.get("host_only" if guest else "guest_only"):
            return False
        if not full and (self.marks.get("full_only") or guest and self.marks.get("full_in_guests")):
            return False
        places = self.marks.get("places")
        return not places or arch in places or (guest or "host") in places

    def fixtures(self):
        """Every fixture that the test's code can reach: what a guest must be given."""
        pending, seen = [self.function, self.args], {}
        while pending:
            value = pending.pop()
            if id(value) not in seen:
                seen[id(value)] = value
                pending += referred_to_by(value)
        return [value for value in seen.values() if isinstance(value, Fixture)]


def names_in(code):
    nested = (names_in(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*nested)


def is_test_code(module_name):
    return str(getattr(sys.modules.get(module_name), "__file__", "")).startswith(str(LIVE))


def referred_to_by(value):
    if isinstance(value, Fixture):
        return list(value.needs)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, (list, tuple, set, frozenset)):
        return list(value)
    if isinstance(value, types.FunctionType):
        if not is_test_code(value.__module__):
            return []
        names, scope = names_in(value.__code__), value.__globals__
        found = [scope[name] for name in names if name in scope]
        modules = [module for module in found if isinstance(module, types.ModuleType)]
        return [*found, *(vars(module).get(name) for module in modules for name in names),
                value.__defaults__, value.__kwdefaults__, getattr(value, "__wrapped__", None),
                *(cell.cell_contents for cell in value.__closure__ or ())]
    if is_test_code(getattr(value, "__module__", None)):
        return [*getattr(value, "__dict__", {}).values(), *getattr(value, "__bases__", ()),
                type(value)]
    return []


def module_names():
    return sorted(path.stem for path in LIVE.glob("test_*.py"))


def load(module_name):
    if str(LIVE) not in sys.path:
        sys.path.append(str(LIVE))
    module, tests = importlib.import_module(module_name), []
    for name, function in vars(module).items():
        if not name.startswith("test_") or not isinstance(function, types.FunctionType):
            continue
        values = getattr(function, "marks", {}).get("cases")
        if values is None:
            tests.append(Test(module, function, name, ()))
        else:
            tests += [Test(module, function, f"{name}[{label}]", (value,))
                      for label, value in values.items()]
    return tests
