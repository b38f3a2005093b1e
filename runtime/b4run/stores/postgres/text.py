"""Postgres's `text` holds neither NUL nor a lone surrogate, so those and the backslash are escaped."""


def escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace("\0", "\\x00").encode(errors="backslashreplace").decode()


def unescaped(text: str) -> str:
    return text.encode("latin-1", "backslashreplace").decode("unicode_escape") if "\\" in text else text
