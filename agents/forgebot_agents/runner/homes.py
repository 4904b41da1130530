"""Chooses the home that a run's agent gets, and keeps its login in step and out of sight."""

import asyncio
import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from forgebot_agents import wire
from forgebot_agents.masking import Secrets
from forgebot_agents.profiles import Profile, StateFolder
from forgebot_agents.sandbox.mounts import MountRule
from forgebot_agents.storage import WorkspacePaths

if TYPE_CHECKING:
    from forgebot_agents.sandbox.home import ThrowawayHome
    from forgebot_agents.sandbox.own_home import AgentHome, OwnHome

SYNC_SECONDS = 0.2
RENEWAL_SYNCS = 10
"""How many of those pauses another run gets to save the tokens that it has just been given."""


class Homes:
    """The homes of one run. An agent's lasts from `rules_for` until `discard`.

    A sealed run has its own. Otherwise a built-in agent in a read-only run gets a throwaway one,
    and all others share the account's.
    """

    def __init__(
        self,
        launch: wire.Launch,
        paths: WorkspacePaths,
        base: Mapping[str, str],
        git: str,
        secrets: Secrets,
        report: Callable[[wire.Event], None],
    ) -> None:
        self._launch, self._paths, self._secrets, self._report = launch, paths, secrets, report
        self._agent: ThrowawayHome | AgentHome | None = None
        self._sealed_agent: AgentHome | None = None
        self._tokens: set[str] = set()
        self.own: OwnHome | None = None
        if launch.sealed:
            from forgebot_agents.sandbox import own_home

            paths.own_home.mkdir(0o700, parents=True, exist_ok=True)
            self.own = own_home.OwnHome(launch, paths, base, git)
            # An agent may print a token sooner after a refresh than the timer would see it.
            secrets.look_for_more = self.sync_logins

    def prepare(self, profile: Profile, env: Mapping[str, str], conversation: str | None) -> None:
        """Put a conversation where this run's agent will look for it."""
        if self.own:
            self.rules_for(profile, env, conversation)
        elif conversation and profile.built_in and self._paths.own_home.exists():
            from forgebot_agents.sandbox.conversations import Conversations

            kind = profile.built_in.state_folders[0]
            target = kind.locate(self._paths.home, env).resolve()
            if self._launch.read_only and self._launch.sandbox:
                target = self._paths.conversations / kind.name
            Conversations(self._paths).hand_back(conversation, kind, target)

    def rules_for(
        self, profile: Profile, env: Mapping[str, str], conversation: str | None
    ) -> Sequence[MountRule]:
        """Return the mounts of an agent's home, or nothing if it has the account's."""
        if self._sealed_agent and self._sealed_agent.profile is not profile:
            self.discard()
        if not self._agent:
            if self.own:
                self._agent = self._sealed_agent = self.own.for_agent(profile, env, conversation)
            elif folders := self._throwaway_folders(profile, conversation):
                from forgebot_agents.sandbox import home

                self._agent = home.ThrowawayHome(self._paths, folders, env, self._launch.hidden)
            else:
                return ()
            self._keep_in_step(self._agent)
        return self._agent.rules

    def suits_a_shell(self, profile: Profile, conversation: str | None) -> bool:
        """Tell whether this prepared agent's home is safe for a read-only run's shell.

        What it writes there must be kept from other threads, and a stranger must find no login.
        """
        if not self._sealed_agent:
            return bool(self._throwaway_folders(profile, conversation))
        return not (self._launch.by_stranger and self._sealed_agent.has_login)

    @property
    def state_folder(self) -> Path | None:
        """Where the runner finds the sealed agent's own folder."""
        folders = self._sealed_agent.folders if self._sealed_agent else ()
        return folders[0].store if folders else None

    def conversing(self, conversation: str) -> None:
        """Note which conversation the agent has."""
        if self._sealed_agent:
            self._sealed_agent.conversing(conversation)

    def sync_logins(self) -> None:
        """Exchange refreshed tokens with the account, and have a sealed run's tokens masked."""
        for login in self._agent.logins if self._agent else ():
            login.sync()
            if self.own and (found := login.new_secrets()):
                self._mask(found)

    async def login_was_renewed(
        self, profile: Profile, env: Mapping[str, str], since: float
    ) -> bool:
        """Tell whether the account's login has got new tokens since a time, or gets them soon."""
        from forgebot_agents.sandbox import login

        if not profile.built_in:
            return False
        folder = profile.built_in.state_folders[0]
        for _ in range(RENEWAL_SYNCS):
            if login.was_renewed(folder.locate(self._paths.home, env) / folder.login, since):
                return True
            await asyncio.sleep(SYNC_SECONDS)
        return False

    def discard(self) -> None:
        """Close the agent's home. Call it once all of the agent's processes have ended."""
        self.sync_logins()
        home, self._agent, self._sealed_agent = self._agent, None, None
        if home:
            with suppress(OSError):  # The next start empties it again, and says why it cannot.
                home.close()

    def _mask(self, found: Sequence[str]) -> None:
        room = wire.MAX_LOGIN_TOKENS - len(self._tokens)
        if new := [token for token in dict.fromkeys(found) if token not in self._tokens][:room]:
            self._tokens.update(new)
            self._secrets.add(new)
            self._report(wire.SignedIn(tokens=tuple(map(_fingerprint, new))))

    def _throwaway_folders(
        self, profile: Profile, conversation: str | None
    ) -> Sequence[StateFolder]:
        """Return the agent's own folders if it gets a throwaway home, else nothing.

        Other agents keep the shared home, since we could not save their logins and conversations.
        """
        if not (self._launch.read_only and self._launch.sandbox and profile.built_in):
            return ()
        folders = profile.built_in.state_folders
        # A conversation that began in the shared home, as in release 0.2.0, can only go on there.
        began_shared = conversation and not (self._paths.conversations / folders[0].name).exists()
        return () if began_shared else folders

    def _keep_in_step(self, home: "ThrowawayHome | AgentHome") -> None:
        if home is self._agent and home.logins:
            self.sync_logins()
            asyncio.get_running_loop().call_later(SYNC_SECONDS, self._keep_in_step, home)


def _fingerprint(token: str) -> wire.TokenFingerprint:
    digest = hashlib.sha256(token.encode()).hexdigest()
    return wire.TokenFingerprint(end=token[-8:], length=len(token), digest=digest)
