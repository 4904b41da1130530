"""The one reviewer, which `/review` and deliveries share.

`reviewer` does the I/O, with git's help in `repository`, and `records` stores the findings. The
rest is pure: `coverage` picks the diff for `prompts`, `answers` reads what comes back, `positions`
checks it against the diff, `ledger` tells new findings from known ones, and `wording` writes it up.
"""
