"""Made-up web pages: mostly articles, and the kinds of junk that quality filters are for."""

from __future__ import annotations

from random import Random

_TOPICS = {
    "garden": "soil compost seedling orchard harvest trellis greenhouse meadow hedge rainfall blossom root",
    "rail": "station timetable viaduct carriage platform signal tunnel junction ticket engine route depot",
    "kitchen": "dough skillet broth pantry recipe oven spice market supper crust vinegar kettle",
    "stars": "telescope orbit comet nebula eclipse mirror horizon planet spectrum crater lens observatory",
    "town": "council library bridge budget festival school harbour museum archive square ferry clinic",
    "code": "compiler database cache thread release parser server library benchmark patch queue index",
}
_ADJECTIVES = "old quiet northern careful narrow early bright modest unusual steady second local crowded new"
_VERBS = "changes supports replaces follows reveals protects delays improves outlasts shapes needs joins"
_LINKS = ("near the", "before the", "without a", "because of the", "along with every", "after that", "for a")
_OPENERS = ("The", "Each", "Our", "That", "In most years the", "By spring the", "Some say the", "Even a")
_KINDS = {"article": 72, "stub": 8, "list": 5, "spam": 5, "teasers": 4, "tags": 3, "template": 3}

TOPICS = tuple(_TOPICS)
STOP_WORDS = frozenset(" ".join((*_LINKS, *_OPENERS, "and while")).lower().split())


def page(rng: Random, topic: str) -> tuple[str, str]:
    """A page's kind and its text, whose first line is its title."""
    nouns, adjectives, verbs = _TOPICS[topic].split(), _ADJECTIVES.split(), _VERBS.split()

    def thing() -> str:
        return f"{rng.choice(adjectives)} {rng.choice(nouns)}"

    def sentence() -> str:
        words = f"{rng.choice(_OPENERS)} {thing()} {rng.choice(verbs)} the {thing()}"
        if rng.random() < 0.7:
            words += f" {rng.choice(_LINKS)} {rng.choice(nouns)}"
        if rng.random() < 0.2:
            words += f", and {rng.randint(2, 900)} visitors call it “{thing()}”"
        return words + rng.choice("......?!")

    def paragraphs(count: int) -> list[str]:
        return [" ".join(sentence() for _ in range(rng.randint(2, 6))) for _ in range(count)]

    kind = rng.choices(list(_KINDS), list(_KINDS.values()))[0]
    if kind == "article":
        lines = paragraphs(min(60, 1 + int(rng.lognormvariate(1.4, 0.7))))
    elif kind == "stub":
        lines = [sentence()]
    elif kind == "list":
        lines = [f"• {thing()} {rng.choice(_LINKS)} {thing()}" for _ in range(rng.randint(12, 40))]
    elif kind == "spam":
        lines = [f"Best {rng.choice(nouns)} deals, order today!"] * rng.randint(12, 30)
    elif kind == "teasers":
        lines = [sentence()[:-1] + "..." for _ in range(rng.randint(5, 15))]
    elif kind == "tags":
        lines = [*paragraphs(1), " ".join(f"#{rng.choice(nouns)}" for _ in range(30))]
    else:
        lines = [*paragraphs(2), "Lorem ipsum goes here. {{ page.footer }}", "Please enable javascript."]
    return kind, "\n".join([f"The {thing()} and the {rng.choice(nouns)}".title(), *lines])
