"""Selectors, such as `innodb/repeatable-read/backlog=5`: which cells a rule is for."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeVar

from lockprobe.model.errors import InputError, suggest
from lockprobe.model.names import GROUPS, EngineName, Isolation, version_matches, version_order
from lockprobe.model.scenario import Point, Rule, Scenario, Selector
from lockprobe.scenario.mistakes import MistakeError
from lockprobe.scenario.words import ENGINE_KEYS, WordError

T = TypeVar("T")

_ENGINES = [key for key in ENGINE_KEYS if key != "default"]


def parse(text: str, params: Mapping[str, Collection[str]]) -> Selector:
    """`params` holds the labels of each param that the scenario declares."""
    selector = Selector()
    if text.strip().lower() == "default":
        return selector
    for term in map(str.strip, text.split("/")):
        if "=" in term:
            selector = _with_param(selector, term, params)
        elif term.partition(":")[0].lower() in _ENGINES:
            selector = _with_engine(selector, term)
        else:
            selector = _with_level(selector, term)
    return replace(selector, params=tuple(p for n in params for p in selector.params if p[0] == n))


def canonical(selector: Selector) -> str:
    """The engine, then the level, then the params."""
    engine = f"{selector.engine}:{selector.version}" if selector.version else selector.engine
    params = (f"{name}={label}" for name, label in selector.params)
    return "/".join(filter(None, [engine, selector.isolation, *params])) or "default"


def choose(rules: Sequence[Rule[T]], point: Point) -> Rule[T] | None:
    """The rule that decides this cell. Loading has made sure that any others as strong agree."""
    return next(iter(_strongest(rules, point)), None)


def matches(selector: Selector, point: Point) -> bool:
    return (
        selector.isolation in (None, point.isolation)
        and all(term in point.labels for term in selector.params)
        and _is_for(selector, point.engine, point.version)
    )


def covers(wanted: str, version: str) -> bool:
    """`8.4` covers 8.4.2, and `8.4+` covers 9.1 as well."""
    if wanted.endswith("+"):
        return version_order(version) >= version_order(wanted)
    return version_matches(wanted, version)


def beats(selector: Selector, other: Selector) -> bool:
    """Engines rank only against each other: `mysql` beats `innodb`, but ties with a level."""
    if _terms(selector) != _terms(other):
        return _terms(selector) > _terms(other)
    return bool(other.engine) and _engine_rank(selector) > _engine_rank(other)


def refuse_ties(
    rules: Sequence[Rule[T]], scenario: Scenario, meaning: Callable[[T], object]
) -> None:
    """Raises if some cell would have two strongest rules whose values differ in `meaning`."""
    if len({_terms(rule.selector) for rule in rules}) == len(rules):
        return
    for engine, version in _servers(rules, scenario):
        on_server = [rule for rule in rules if _is_for(rule.selector, engine, version)]
        for isolation, labels in product(Isolation, _labellings(on_server, scenario)):
            tied = _strongest(on_server, Point(engine, version, isolation, labels))
            for rule in tied[1:]:
                if meaning(rule.value) != meaning(tied[0].value):
                    raise _tie(tied[0], rule)


def _with_param(selector: Selector, term: str, params: Mapping[str, Collection[str]]) -> Selector:
    name, _, label = map(str.strip, term.partition("="))
    if name not in params:
        raise WordError(name, f"is not a param. {suggest(name, params)}")
    if label not in params[name]:
        raise WordError(label, f"is not a value of '{name}'. {suggest(label, params[name])}")
    if name in dict(selector.params):
        raise WordError(term, f"is a second value of '{name}'. Give each its own selector.")
    return replace(selector, params=(*selector.params, (name, label)))


def _with_engine(selector: Selector, term: str) -> Selector:
    engine, colon, version = term.lower().partition(":")
    if selector.engine:
        raise WordError(term, "is a second engine. Give each its own selector.")
    if colon and engine in GROUPS:
        raise WordError(term, "cannot have a version. Name the engine: mysql:8.4, mariadb:11.")
    if colon and not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})*\+?", version):
        raise WordError(term, "does not end in a version, as mysql:8.4 and mysql:8.4+ do.")
    return replace(selector, engine=engine, version=version)


def _with_level(selector: Selector, term: str) -> Selector:
    if term.lower() == "default":
        raise WordError(term, "stands alone: it is the selector with no terms.")
    try:
        level = Isolation.parse(term)
    except InputError:
        hint = suggest(term.partition(":")[0], [*_ENGINES, *Isolation, "default"])
        raise WordError(term, f"is not an engine, a level or 'param=value'. {hint}") from None
    if selector.isolation:
        raise WordError(term, "is a second level. Give each its own selector.")
    return replace(selector, isolation=level)


def _is_for(selector: Selector, engine: EngineName, version: str) -> bool:
    engines = ENGINE_KEYS[selector.engine or "default"]
    return engine in engines and covers(selector.version, version)


def _terms(selector: Selector) -> int:
    return bool(selector.engine) + bool(selector.isolation) + len(selector.params)


def _engine_rank(selector: Selector) -> tuple[bool, list[int], bool]:
    """Of two versions that cover one server, the one that starts later is nearer to it."""
    version = selector.version
    return selector.engine in tuple(EngineName), version_order(version), not version.endswith("+")


def _strongest(rules: Sequence[Rule[T]], point: Point) -> list[Rule[T]]:
    matching = [rule for rule in rules if matches(rule.selector, point)]
    return [
        rule
        for rule in matching
        if not any(beats(other.selector, rule.selector) for other in matching)
    ]


def _servers(rules: Sequence[Rule[T]], scenario: Scenario) -> Iterator[tuple[EngineName, str]]:
    """Every version that a rule names, and an empty one that stands for all the others.

    `8.4+` stands for those after 8.4, since `8.4` does not cover it.
    """
    for engine in scenario.engines:
        named = {rule.selector.version for rule in rules if rule.selector.engine == engine}
        for version in sorted({"", *named}):
            yield engine, version


def _labellings(
    rules: Sequence[Rule[T]], scenario: Scenario
) -> Iterator[tuple[tuple[str, str], ...]]:
    """Every label that a rule names, and for each param one more that stands for the others."""
    named = {term for rule in rules for term in rule.selector.params}
    choices = []
    for name in sorted({name for name, _ in named}):
        terms = [(name, label) for label in scenario.params[name]]
        others = [term for term in terms if term not in named]
        choices.append([term for term in terms if term in named] + others[:1])
    return product(*choices)


def _tie(first: Rule[T], second: Rule[T]) -> MistakeError:
    a, b = first.selector, second.selector
    server = max(a, b, key=lambda selector: (bool(selector.engine), _engine_rank(selector)))
    both = replace(
        server,
        isolation=a.isolation or b.isolation,
        params=tuple(dict.fromkeys(a.params + b.params)),
    )
    mend = "Drop one of them." if a == b else f"Add '{canonical(both)}' to decide."
    return MistakeError(
        second.where,
        f"'{canonical(b)}' and '{canonical(a)}' (line {first.where.line}) disagree where both "
        f"match, and neither is stronger. {mend}",
    )
