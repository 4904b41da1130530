"""One driver per agent protocol, imported only when a run needs it."""

from pkgutil import resolve_name

from forgebot_agents.drivers.base import Driver, Listener, Setting

__all__ = ["Driver", "Listener", "Setting", "load"]

ENTRY_POINT_GROUP = "forgebot.drivers"

_BUILT_IN = {
    "command": f"{__name__}.command:CommandDriver",
    "claude": f"{__name__}.claude:ClaudeDriver",
    "codex": f"{__name__}.codex:CodexDriver",
    "pi": f"{__name__}.pi:PiDriver",
    "acp": f"{__name__}.acp:AcpDriver",
    "terminal": f"{__name__}.terminal:TerminalDriver",
}


def load(protocol: str) -> type[Driver]:
    """Return the driver class of a protocol, or raise a LookupError that says why there is none."""
    target = _BUILT_IN.get(protocol) or _installed(protocol)
    try:
        driver = resolve_name(target)
    except Exception as error:
        raise LookupError(f"the driver for {protocol!r} ({target}) is broken: {error}") from error
    if not (isinstance(driver, type) and issubclass(driver, Driver)):
        raise LookupError(f"the driver for {protocol!r} ({target}) is not a Driver")
    return driver


def _installed(protocol: str) -> str:
    """Find the driver that an installed package registers for a protocol."""
    from importlib.metadata import entry_points

    targets = {entry.name: entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    if protocol not in targets:
        known = ", ".join(sorted({*_BUILT_IN, *targets}))
        raise LookupError(f"no driver speaks the protocol {protocol!r}; this host has: {known}")
    return targets[protocol]
