"""What the server writes is ASCII, and reads back as the standard library's JSON does."""

import json
import random

from b4run.support.jsonable import dumps, jsonable

PIECES = ["\\", '"', "\0", "\n", "u0041", "é", "\u2028", "\x85", "😀", "a", "/", "\ud800"]


def value(dice, depth):
    def text():
        return "".join(dice.choices(PIECES, k=dice.randrange(6)))

    match dice.randrange(4 if depth else 2):
        case 0:
            return text()
        case 1:
            return dice.choice([None, True, 0, -(2**70), 1e-7, 1e22, 1.0, dice.random()])
        case 2:
            return [value(dice, depth - 1) for _ in range(dice.randrange(4))]
    return {text(): value(dice, depth - 1) for _ in range(dice.randrange(4))}


def test_any_plain_value_reads_back():
    dice = random.Random(0)
    deep = json.loads("[" * 300 + "]" * 300)
    for each in [deep, *(value(dice, 3) for _ in range(3000))]:
        for plain in (each, jsonable(each)):
            assert repr(json.loads(dumps(plain).decode("ascii"))) == repr(plain)
