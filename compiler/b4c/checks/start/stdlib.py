"""The standard library of the app's Python, which need not be the one that runs b4c."""

import sys

_ADDED = {"annotationlib": 14, "compression": 14, "profiling": 15}
_REMOVED = {
    **dict.fromkeys(("asynchat", "asyncore", "distutils", "imp", "smtpd"), 12),
    **dict.fromkeys(
        ("aifc", "audioop", "cgi", "cgitb", "chunk", "crypt", "imghdr", "lib2to3", "mailcap"), 13
    ),
    **dict.fromkeys(("msilib", "nis", "nntplib", "ossaudiodev", "pipes", "sndhdr", "spwd", "sunau"), 13),
    **dict.fromkeys(("telnetlib", "uu", "xdrlib"), 13),
}


def is_standard(top: str, python: str) -> bool:
    minor = int(python.split(".")[1])
    if top in _ADDED or top in _REMOVED:
        return _ADDED.get(top, 0) <= minor < _REMOVED.get(top, 100)
    return top in sys.stdlib_module_names or top.startswith("_")
