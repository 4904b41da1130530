"""Holds what the forge has against what people did there. No I/O."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Branch:
    """Each piece of work adds a file of its own, which a rebase or a squash leaves recognisable."""

    tip: str
    files: frozenset[str] = frozenset()
    added: frozenset[str] = frozenset()
    """The files that are added by the commits which the base lacks."""


@dataclass
class Ledger:
    """What people have done in one thread."""

    pushed: dict[str, set[str]] = field(default_factory=dict)
    """The files of people's commits, by branch."""
    merged_at: dict[str, str | None] = field(default_factory=dict)
    """The tip of each merged branch, or None once a person has deleted it."""
    merged_work: set[str] = field(default_factory=set)
    merged_before: dict[int, frozenset[str]] = field(default_factory=dict)
    """The work that had been merged when each pull request was opened."""

    def note_push(self, branch, file):
        self.pushed.setdefault(branch, set()).add(file)

    def note_pull(self, number):
        self.merged_before.setdefault(number, frozenset(self.merged_work))

    def note_merge(self, name, branch):
        self.merged_at[name] = branch.tip
        self.merged_work |= branch.added

    def note_deletion(self, branch):
        self.pushed.pop(branch, None)
        if branch in self.merged_at:
            self.merged_at[branch] = None

    def broken(self, branches, open_pulls):
        """Yield the broken promises. `open_pulls` has each one's branch, by its number."""
        for name, files in self.pushed.items():
            for file in sorted(files - (branches[name].files if name in branches else set())):
                yield f"a person's commit was lost: {file} on {name}"
        for name, tip in self.merged_at.items():
            if name in branches and branches[name].tip != tip:
                yield f"a push landed on the merged branch {name}"
        for number, name in open_pulls.items():
            added = branches[name].added if name in branches else frozenset()
            if repeated := added & self.merged_before[number]:
                yield f"#{number} from {name} repeats merged work: {', '.join(sorted(repeated))}"
