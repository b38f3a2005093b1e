import asyncio

from b4run.permissions import Denied, Gate, Policy


class Paused(Exception):
    pass


class Person:
    """Answers when asked, or pauses if there is no answer to give."""

    def __init__(self, says=None, said=None):
        self.says, self.said, self.asked = says, said, []

    def answered(self, request):
        return self.said

    def ask(self, request):
        self.asked.append(request)
        if self.says is None:
            raise Paused
        return self.says


def gate(person=None, grants=None, **settings):
    return Gate(Policy(settings), grants, person)


def outcome(call):
    try:
        asyncio.run(call)
    except Paused:
        return "asks"
    except Denied:
        return "denied"
    return "allowed"
