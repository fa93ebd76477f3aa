"""Lazily computed, cached attributes that have a fixed order and can be reassigned."""

from collections.abc import Callable
from typing import Any, ClassVar, Self, overload


class Staged:
    """Base class of objects with stages. A stage depends only on earlier ones, so assigning it discards later ones."""

    stage_names: ClassVar[list[str]] = []

    def __init__(self) -> None:
        self._stages: dict[str, Any] = {}
        self._assigned: set[str] = set()

    def _assign(self, name: str, value: Any) -> None:
        earlier_names = set(self.stage_names[: self.stage_names.index(name)])
        self._stages = {key: cached for key, cached in self._stages.items() if key in earlier_names} | {name: value}
        self._assigned = self._assigned & earlier_names | {name}

    def _get_finished_stage_names(self) -> list[str]:
        """Return the stages up to the last computed one; assigning any of them would discard a result."""
        return self.stage_names[: 1 + max(map(self.stage_names.index, self._stages), default=-1)]


class stage[Value]:
    """Decorator that declares a method of a `Staged` class as a stage."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.name = compute.__name__
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type[Staged], name: str) -> None:
        if name not in owner.stage_names:  # an override keeps the position of the inherited stage
            owner.stage_names = [*owner.stage_names, name]

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: Staged, owner: type) -> Value: ...
    def __get__(self, instance: Staged | None, owner: type) -> Self | Value:
        if instance is None:
            return self
        if self.name not in instance._stages:
            instance._stages[self.name] = self.compute(instance)
        return instance._stages[self.name]

    def __set__(self, instance: Staged, value: Value) -> None:
        instance._assign(self.name, value)
