"""What a `best` preset derives its settings with: the budget, and the choices made so far."""

from collections.abc import Callable, Mapping, Sized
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

    def inherit(self, settings: Mapping[str, Any]) -> None:
        """Keep these dotted settings of the --init model, as in `inherit({"encoder.name": parent.encoder})`."""
        for name, value in settings.items():
            self.choose(name, value, "as in the --init model")

    def limit_validation(self, val: Sized | None, limit: int, images_per_sample: int = 1) -> int:
        """Choose `max_val_samples`, if the validation split `val` has more than `limit` images.

        Returns the number of images to budget for. That is at most `limit`, even if the user asks for more.
        """
        count = images_per_sample * len(val or ())
        if count > limit:
            self.choose("max_val_samples", limit, "validating more would take too much time from training")
        return min(count, self.config.max_val_samples or limit, limit)

    def set_intervals(
        self, eval_every: int, save_every: int | None = None, reason: str = "a few times in the run"
    ) -> None:
        """Choose the steps between validations and between checkpoints, which are the same by default."""
        self.choose("eval_every", eval_every, reason)
        self.choose("save_every", save_every or eval_every, reason)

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


def round_interval(steps: float, low: int = 100, high: int | None = None) -> int:
    """Round an interval to a multiple of 100 steps, between `low` and `high`."""
    interval = max(100 * round(steps / 100), low)
    return interval if high is None else min(interval, high)


def _get(settings: Any, name: str) -> Any:
    return reduce(getattr, name.split("."), settings)


def _with(settings: Any, name: str, value: Any) -> Any:
    group, dot, rest = name.partition(".")
    return replace(settings, **{group: _with(getattr(settings, group), rest, value) if dot else value})
