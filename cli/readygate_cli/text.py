"""Other people's words, made safe for a terminal."""


def printable(text: str) -> str:
    """One line, with control characters spelt out so that they cannot move the cursor or forge output."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text.replace("\n", " "))
