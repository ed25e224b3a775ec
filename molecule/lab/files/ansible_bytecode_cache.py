"""Runs in guests: keeps the bytecode of Ansible's own module_utils between module calls.

Python compiles a zipped source anew at every import, which is most of a module call on an emulated
CPU. Other zip files, and the collection's own code, are compiled as on any node.
"""

import marshal
import os
import zipimport
import zlib

FOLDER = "/var/cache/ansible-bytecode"
compile_source = vars(zipimport)["_compile_source"]


def compile_once(pathname: str, source: bytes) -> object:
    name = pathname.partition("_payload.zip/ansible/")[2]
    if not name or os.geteuid() != 0:
        return compile_source(pathname, source)
    path = f"{FOLDER}/{name.replace('/', '.')}-{zlib.crc32(source):x}"
    try:
        with open(path, "rb") as stored:
            return marshal.loads(stored.read())
    except (OSError, EOFError, ValueError):
        code = compile_source(pathname, source)
    try:
        os.makedirs(FOLDER, exist_ok=True)
        with open(f"{path}.{os.getpid()}", "wb") as draft:
            marshal.dump(code, draft)
        os.replace(draft.name, path)
    except OSError:
        pass  # Tests fill disks on purpose.
    return code


vars(zipimport)["_compile_source"] = compile_once
