"""What a `best` preset derives its settings with: the budget, and the choices made so far."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Generic, TypeVar

from accelvision_common.config.settings import TrainConfig, flag, leaves

Config = TypeVar("Config", bound=TrainConfig)

BEST = "best"
HOST_MINUTES, ACCELERATOR_MINUTES = 10.0, 60.0

# Sustained, in a network. They are nominal, and never measured, so that no choice depends on a clock.
_CORE_FLOPS, _ACCELERATOR_FLOPS = 60e9, 15e12
_MAX_THREADS = 16  # beyond which small batches gain little


@dataclass(frozen=True)
class Budget:
    minutes: float
    on_host: bool
    processes: int
    threads: int
    """Of each process."""

    @property
    def flops(self) -> float:
        """The floating-point operations that one process can do in this time."""
        rate = _CORE_FLOPS * min(self.threads, _MAX_THREADS) if self.on_host else _ACCELERATOR_FLOPS
        return 60 * self.minutes * rate


class Choices(Generic[Config]):
    """Fills in the settings that the user has left as the preset has them."""

    def __init__(self, config: Config, preset: Config) -> None:
        self.config, self._original, self._preset = config, config, preset
        self.reasons: dict[str, str] = {}
        """By the flag and value of each choice."""

    def is_given(self, name: str) -> bool:
        """Whether the user has set this dotted setting."""
        return name in self._original.given or _get(self._original, name) != _get(self._preset, name)

    def choose(self, name: str, value: Any, reason: str) -> Any:
        """Set a dotted setting, unless it is given. Returns the value that holds, for later choices to build on."""
        if not self.is_given(name):
            self.config = _with(self.config, name, value)
            self.reasons[f"{flag(name)} {value:g}" if isinstance(value, float) else f"{flag(name)} {value}"] = reason
        return _get(self.config, name)

    @property
    def has_length(self) -> bool:
        """Whether --steps or --epochs is given."""
        return any(getattr(self.config, name) is not None and self.is_given(name) for name in ("steps", "epochs"))

    @property
    def is_timed(self) -> bool:
        """Whether the length is still to be measured."""
        return self.config.minutes is not None and not self.has_length

    def continuing(self, stored: Config) -> Config:
        """The stored settings of the run that continues, with those that the user has given again."""
        inherited = {name: value for name, value, kind in leaves(stored) if kind != "once" and not self.is_given(name)}
        length = self.config if self.has_length else stored
        inherited |= {"steps": length.steps, "epochs": length.epochs, "preset": self.config.preset}
        if self.config.has_data:  # however the stored run named it
            inherited |= {name: getattr(self.config, name) for name in ("data", *self.config.part_flags)}
        return reduce(lambda config, name: _with(config, name, inherited[name]), inherited, self.config)


Recipe = Callable[[Choices[Any], Any, Budget], None]
"""Makes the choices of `best` from the task's `Data`, as it reads under the preset, and the budget."""


def _get(settings: Any, name: str) -> Any:
    return reduce(getattr, name.split("."), settings)


def _with(settings: Any, name: str, value: Any) -> Any:
    group, dot, rest = name.partition(".")
    return replace(settings, **{group: _with(getattr(settings, group), rest, value) if dot else value})
