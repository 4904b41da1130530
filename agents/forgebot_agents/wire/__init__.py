"""What the gateway and a runner say to each other.

A runner of the previous release must be able to finish, so fields are only ever added, with
defaults. Both sides ignore fields that they do not know.

The runner reads one `Launch` from descriptor 3. With `Authorization: Bearer <runner_token>` it then

- long-polls `GET {gateway}/runner/commands?after=N`, which answers with a list of `Order`, and
- posts a list of `Report` to `POST {gateway}/runner/events`, which answers 204.

Both are numbered from 1 without gaps, so that either can be repeated. A 401 means that the session
was revoked: the runner ends its agent and exits.
"""

from forgebot_agents.wire.commands import Allow as Allow
from forgebot_agents.wire.commands import Command as Command
from forgebot_agents.wire.commands import Deliver as Deliver
from forgebot_agents.wire.commands import Equip as Equip
from forgebot_agents.wire.commands import Execute as Execute
from forgebot_agents.wire.commands import Finish as Finish
from forgebot_agents.wire.commands import OpenShell as OpenShell
from forgebot_agents.wire.commands import Order as Order
from forgebot_agents.wire.commands import Push as Push
from forgebot_agents.wire.commands import Start as Start
from forgebot_agents.wire.commands import Survey as Survey
from forgebot_agents.wire.events import AttemptEnded as AttemptEnded
from forgebot_agents.wire.events import Changed as Changed
from forgebot_agents.wire.events import Checklist as Checklist
from forgebot_agents.wire.events import ChecklistItem as ChecklistItem
from forgebot_agents.wire.events import Conversing as Conversing
from forgebot_agents.wire.events import Described as Described
from forgebot_agents.wire.events import Ending as Ending
from forgebot_agents.wire.events import Equipped as Equipped
from forgebot_agents.wire.events import Event as Event
from forgebot_agents.wire.events import Executed as Executed
from forgebot_agents.wire.events import FileChange as FileChange
from forgebot_agents.wire.events import FileState as FileState
from forgebot_agents.wire.events import HandedBack as HandedBack
from forgebot_agents.wire.events import Hello as Hello
from forgebot_agents.wire.events import HostTraffic as HostTraffic
from forgebot_agents.wire.events import ItemState as ItemState
from forgebot_agents.wire.events import Leftover as Leftover
from forgebot_agents.wire.events import LeftoverKind as LeftoverKind
from forgebot_agents.wire.events import OverLimit as OverLimit
from forgebot_agents.wire.events import PreparationFailed as PreparationFailed
from forgebot_agents.wire.events import Prepared as Prepared
from forgebot_agents.wire.events import PushSize as PushSize
from forgebot_agents.wire.events import Report as Report
from forgebot_agents.wire.events import SettingUp as SettingUp
from forgebot_agents.wire.events import SignedIn as SignedIn
from forgebot_agents.wire.events import Spent as Spent
from forgebot_agents.wire.events import Stepped as Stepped
from forgebot_agents.wire.events import Surveyed as Surveyed
from forgebot_agents.wire.events import Taken as Taken
from forgebot_agents.wire.events import TakenOver as TakenOver
from forgebot_agents.wire.events import TearingDown as TearingDown
from forgebot_agents.wire.events import TokenFingerprint as TokenFingerprint
from forgebot_agents.wire.events import Traffic as Traffic
from forgebot_agents.wire.events import Transcribed as Transcribed
from forgebot_agents.wire.events import TranscriptItem as TranscriptItem
from forgebot_agents.wire.events import TurnCompleted as TurnCompleted
from forgebot_agents.wire.events import Typed as Typed
from forgebot_agents.wire.events import Usage as Usage
from forgebot_agents.wire.launch import BuildOrder as BuildOrder
from forgebot_agents.wire.launch import BuildRights as BuildRights
from forgebot_agents.wire.launch import Checkout as Checkout
from forgebot_agents.wire.launch import EndedPull as EndedPull
from forgebot_agents.wire.launch import Environment as Environment
from forgebot_agents.wire.launch import Launch as Launch
from forgebot_agents.wire.launch import Prompt as Prompt
from forgebot_agents.wire.launch import Service as Service
from forgebot_agents.wire.limits import CHECKOUT_HEADER as CHECKOUT_HEADER
from forgebot_agents.wire.limits import LAUNCH_DESCRIPTOR as LAUNCH_DESCRIPTOR
from forgebot_agents.wire.limits import LONG_POLL_SECONDS as LONG_POLL_SECONDS
from forgebot_agents.wire.limits import MAX_ANSWER_CHARACTERS as MAX_ANSWER_CHARACTERS
from forgebot_agents.wire.limits import MAX_LEFTOVERS as MAX_LEFTOVERS
from forgebot_agents.wire.limits import MAX_LOGIN_TOKENS as MAX_LOGIN_TOKENS
from forgebot_agents.wire.limits import MAX_MODEL_CHARACTERS as MAX_MODEL_CHARACTERS
from forgebot_agents.wire.limits import MAX_REPO_FILE as MAX_REPO_FILE
from forgebot_agents.wire.limits import MAX_REPORT_BYTES as MAX_REPORT_BYTES
from forgebot_agents.wire.limits import MAX_REPORTS as MAX_REPORTS
