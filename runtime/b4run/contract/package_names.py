"""Package names as installers compare them. A bundle does not install `packaging`, which also does this."""

import re


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def required_name(requirement: str) -> str:
    """The normalised name in a line such as `Foo_Bar[extra]>=1`."""
    return normalised(re.split(r"[^\w.-]", requirement)[0])
