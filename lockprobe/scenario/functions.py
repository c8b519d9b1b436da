"""Carries the Python functions in a scenario's data past its text, as commands of their names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from inspect import unwrap

from lockprobe.model.programs import Function
from lockprobe.model.scenario import Command, Scenario


class Functions:
    def __init__(self, known: Iterable[Command] = ()) -> None:
        self._by_name = {_name_in(each): each.function for each in known if each.function}

    def take_out(self, data: Mapping[str, object]) -> dict[str, object]:
        plain = dict(data)
        if isinstance(setup := data.get("setup"), list | tuple):
            plain["setup"] = list(map(self._entry, setup))
        if isinstance(sessions := data.get("sessions"), Mapping):
            plain["sessions"] = {name: self._entry(each) for name, each in sessions.items()}
        return plain

    def put_back(self, scenario: Scenario) -> Scenario:
        def called(command: Command) -> Command:
            return replace(command, function=self._by_name.get(_name_in(command)))

        setup = (called(each) if isinstance(each, Command) else each for each in scenario.setup)
        programs = {name: called(each) for name, each in scenario.programs.items()}
        return replace(scenario, setup=tuple(setup), programs=programs)

    def _entry(self, entry: object) -> object:
        entry = {"command": entry} if callable(entry) else entry
        if isinstance(entry, Mapping) and callable(function := entry.get("command")):
            return {**entry, "command": self._name(function)}
        return entry

    def _name(self, function: Function) -> str:
        inner = unwrap(getattr(function, "func", function))
        name = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__)) + "()"
        while self._by_name.setdefault(name, function) is not function:
            name += "*"
        return name


def _name_in(command: Command) -> str:
    return next(iter(command.line.values())).value
