"""Background jobs for a gateway that a test holds in its own process."""

from dataclasses import replace

from forgebot.app import plugins, workers


async def run_jobs_of(gateway, *chosen):
    """Runs these plugins' jobs, and wakes what they have due. Other kinds' wakes are dropped."""
    others = (kind for plugin in plugins.assemble(gateway) for kind in plugin.jobs())
    idle = {k.kind: replace(k, handler=None) for k in (*workers.job_kinds(gateway), *others)}
    own = {kind.kind: kind for plugin in chosen for kind in plugin.jobs()}
    gateway.engine.start((idle | own).values())
    for kind in own.values():
        for name, at in await gateway.db.read(lambda db, kind=kind: list(kind.due(db, 1e12))):
            gateway.engine.wake(f"{kind.kind}:{name}", at)
