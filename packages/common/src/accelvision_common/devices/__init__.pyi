from .capabilities import capabilities_of as capabilities_of
from .runtime import Runtime as Runtime
from .selection import choose_device as choose_device
