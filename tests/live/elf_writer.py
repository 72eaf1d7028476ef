"""Small ELF files with probe notes, put together byte by byte, for any class and byte order."""

import struct

MACHINES = {  # e_machine, word size, byte order
    "x86_64": (62, 8, "<"), "i386": (3, 4, "<"), "aarch64": (183, 8, "<"), "arm": (40, 4, "<"),
    "riscv64": (243, 8, "<"), "ppc64": (21, 8, ">"), "s390x": (22, 8, ">"), "mips": (8, 4, ">"),
}
CODE, CODE_OFFSET = 0x10200, 0x200
DATA, DATA_OFFSET = 0x25300, 0x300
BASE = CODE + 0xff


def note(arch, provider, name, operands, address=CODE, semaphore=0, base=BASE):
    _, word, order = MACHINES[arch]
    body = struct.pack(order + 3 * "IQ"[word // 8], address, base, semaphore)
    body += b"".join(text.encode(errors="surrogateescape") + b"\0"
                     for text in (provider, name, operands))
    return struct.pack(order + "III", 8, len(body), 3) + b"stapsdt\0" + body + bytes(-len(body) % 4)


def elf_file(arch, notes):
    """A library with 256 bytes of code at CODE and 256 of data at DATA."""
    machine, word, order = MACHINES[arch]

    def pack(layout, *values):
        return struct.pack(order + layout.replace("W", "IQ"[word // 8]), *values)

    def segment(flags, offset, address):
        if word == 8:
            return pack("IIWWWWWW", 1, flags, offset, address, address, 256, 256, 4096)
        return pack("IWWWWWIW", 1, offset, address, address, 256, 256, flags, 4096)

    names = b"\0.text\0.stapsdt.base\0.note.stapsdt\0.shstrtab\0\0\0\0"
    notes_offset = 0x400 + len(names)
    sections = [pack("IIWWWWIIWW", names.index(name), *fields, 0, 0, 4, 0)
                for name, *fields in [  # type, flags, address, offset, size
                    (b"\0", 0, 0, 0, 0, 0),
                    (b".text", 1, 6, CODE, CODE_OFFSET, 255),
                    (b".stapsdt.base", 1, 2, BASE, CODE_OFFSET + 255, 1),
                    (b".note.stapsdt", 7, 0, 0, notes_offset, len(notes)),
                    (b".shstrtab", 3, 0, 0, 0x400, len(names))]]
    segments = [segment(5, CODE_OFFSET, CODE), segment(6, DATA_OFFSET, DATA)]
    header_size = 40 + 3 * word
    header = b"\x7fELF" + bytes([word // 4, 1 if order == "<" else 2, 1]) + bytes(9)
    header += pack("HHIWWWIHHHHHH", 3, machine, 1, 0, header_size, notes_offset + len(notes), 0,
                   header_size, len(segments[0]), 2, len(sections[0]), 5, 4)
    return (header + b"".join(segments)).ljust(0x400, b"\0") + names + notes + b"".join(sections)
