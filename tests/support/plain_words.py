"""How text falls into words and sentences, in plain Python. The kernels are held to this."""

import re
import unicodedata

from shardwell.text.characters import DASHES, MARKS, QUOTES, SENTENCE_ENDS
from shardwell.text.word_lists import ABBREVIATIONS, CLITICS, UNITS

DIGITS = "0123456789"


def category(c):
    return unicodedata.category(c)


def is_letter(c):
    return c.isalpha() or category(c).startswith("M")


def is_lower(c):
    return is_letter(c) and not (c.isalpha() and c.isupper())


def is_upper(c):
    return is_letter(c) and not (c.isalpha() and c.islower())


def prefix(run):
    if dots := re.match(r"\.\.+", run):
        return dots[0]
    if run[0] in MARKS + QUOTES + DASHES + "§%=" or category(run[0]) in ("Sc", "So"):
        return run[0]
    return "+" if re.match(r"\+(?![0-9])", run) else ""


def suffix(run):
    if run[-1] in MARKS + QUOTES + DASHES or category(run[-1]) == "So":
        return run[-1]
    if found := re.search(
        rf"(\.\.+|['’]({'|'.join(CLITICS)})|n['’]t|(?<=[0-9])({'|'.join(UNITS)}|[%+]))$", run
    ):
        return found[0]
    if len(run) > 1 and run[-2] in DIGITS and category(run[-1]) == "Sc":
        return run[-1]
    if len(run) > 1 and run[-1] == "." and run not in ABBREVIATIONS and not re.fullmatch(r"[a-z]\.", run):
        two_capitals = len(run) > 2 and is_upper(run[-2]) and is_upper(run[-3])
        if is_lower(run[-2]) or run[-2] in MARKS + QUOTES + DIGITS + "%²-+" or two_capitals:
            return "."
    return ""


def is_link(run):
    label = "[-\\w\xa1-\U0010ffff]+"
    host = re.compile(rf"(?:{label}\.)+({label})(?::[0-9]+)?(?:[/?#]|$)")
    scheme = re.match(rf"{label}(\.{label})*\.?://", run)
    starts = [scheme.end() if scheme else 0, *(sign.end() for sign in re.finditer("@", run))]
    endings = [found[1] for at in starts if (found := host.match(run, at))]
    return any(len(ending) > 1 and all(map(is_lower, ending)) for ending in endings)


def infix(last, rest):
    if found := re.match(r"\.\.+|…", rest):
        return found[0]
    if category(rest[0]) == "So":
        return rest[0]
    if last in DIGITS and re.match(r"[-+*^][-0-9]", rest):
        return rest[0]
    if rest[0] == "." and len(rest) > 1:
        return "." if (is_lower(last) or last in QUOTES) and (is_upper(rest[1]) or rest[1] in QUOTES) else ""
    found = re.match(r"(-{1,3}|[–—~:<>=/,])(.)", rest)
    if found and is_letter(found[2]) and (is_letter(last) or (last in DIGITS and found[1] != ",")):
        return found[1]
    return ""


def words_of(text):
    words = []
    for run in text.split():
        suffixes = []
        while run and (word := prefix(run)):
            words.append(word)
            run = run[len(word) :]
        while run and (word := suffix(run)):
            suffixes.insert(0, word)
            run = run[: -len(word)]
        start, at = 0, len(run) if is_link(run) else 1
        while at < len(run):
            if word := infix(run[at - 1], run[at:]):
                words += [run[start:at], word]
                start = at + len(word)
            at += len(word) or 1
        words += [run[start:], *suffixes]
    return [word for word in words if word]


def sentences_in(line):
    count, ended = 1, False
    for word in words_of(line):
        if len(word) == 1 and word in SENTENCE_ENDS:
            ended = True
        elif ended and not all(category(c).startswith("P") for c in word):
            count, ended = count + 1, False
    return count
