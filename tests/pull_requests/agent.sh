# The campaign's agent. At each stage it stands still until people have had their turn.
# A task is named like `task-3-7`, the seventh of issue 3, and adds a file of that name.
tasks=$(grep -o 'task-[0-9]*-[0-9]*' <<< "$PROMPT" | sort -uV)
task=$(tail -1 <<< "$tasks")
issue=$(cut -d- -f2 <<< "$task")
box=$SHARED/$issue
exec 3>&1 >> "$box/log" 2>&1
printf '\n=== %s\n' "$PROMPT"

stage() {
    echo $1 $tasks > "$box/next" && mv "$box/next" "$box/stage"
    read -r habit has_more < "$box/go"
    echo "--- $1, $habit, on $(git branch --show-current)"
}

write() {
    mkdir -p work notes
    echo "$1" > "work/$1"
    echo "$1" > "notes/$1"  # The base may add this one too, to make a conflict.
    git add work notes
}

commit() {
    write "$1"
    if [ $habit = amends ] && ! git merge-base --is-ancestor HEAD origin/main; then
        git commit -q --amend --no-edit
    else
        git commit -qm "$1"
    fi
}

send() {
    git push -q "$@" "${PAST_GATEWAY_GIT:-origin}" HEAD 2> "$box/said" && return
    cat "$box/said"
    false
}

propose() {
    if [ -n "$PAST_GATEWAY_API" ]; then
        curl -sf -o /dev/null "$PAST_GATEWAY_API/pulls" -H 'Content-Type: application/json' \
            -d "{\"title\": \"$task\", \"base\": \"main\", \"head\": \"$(git branch --show-current)\"}"
        return 0
    fi
    forgebot-agent pr --title "$task" < /dev/null 2> "$box/said" && return
    cat "$box/said"
    false
}

push() {
    case $habit in
        forgets_*) ;;
        forces | amends) send --force ;;
        rebases)
            git fetch -q --prune origin
            git rebase -q -X theirs origin/main || git rebase --abort
            send --force-with-lease ;;
        *) send ;;
    esac
}

# What each habit does about a refusal.
recover() {
    case $habit in
        careful | rebases)
            if advice=$(grep -o 'git fetch origin &&[^`]*' "$box/said"); then
                eval "$advice" || { git rebase --abort; false; }
            else
                git pull -q --no-rebase --no-edit -X ours origin "$(git branch --show-current)"
                send
            fi ;;
        forces) git fetch -q origin; send --force ;;
        renames | amends) git switch -qc "forgebot/$issue-$task-$1" && send ;;
    esac
}

stage before_commit
if [ $habit = forgets_to_commit ]; then write $task; else commit $task; fi
if [ $habit = careful ]; then
    git fetch -q --prune origin
    git merge-tree --write-tree origin/main HEAD > /dev/null ||
        git merge -q --no-edit -X ours origin/main
fi
stage before_push
push || recover first
if [[ $habit != forgets_* ]]; then
    stage after_push
    if [ "$has_more" = more ]; then
        commit $task-more
        push || recover second
    fi
    stage before_pr
    propose || { recover third && propose; }
fi
stage end
echo "Finished." >&3
