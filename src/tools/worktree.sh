# The git that Layby itself runs, in the sandbox. `worktree.rs` sets PATH, origin, tree, name,
# branch, above and base, and calls one function, which answers in its last line.
#
# Runs can write the repository's config, so only commands that touch no file of a working tree
# see it. The others run under `apart`.
set -eu
export GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 GIT_OPTIONAL_LOCKS=0 LC_ALL=C
# A partial clone would fetch what it lacks, through a program that its config names.
export GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=none
export XDG_CONFIG_HOME="$TMPDIR"

fail() { echo "$1"; exit 1; }
in_repository() { git --no-pager -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }
shared() { in_repository --git-dir="$common" "$@"; }
own() { in_repository --git-dir="$admin" "$@"; }

# In an empty repository that borrows the objects, and so has no hook, filter or driver.
apart() {
    GIT_OBJECT_DIRECTORY="$common/objects" GIT_INDEX_FILE="$index" \
        git -C "$tree" --git-dir="$TMPDIR/apart" --work-tree="$tree" "$@"
}

set_apart() {
    git init -q --bare --template= --object-format="$(shared rev-parse --show-object-format)" "$TMPDIR/apart"
    echo "$1" >"$TMPDIR/apart/HEAD"
    index="$admin/index"
    # These only tell git how to convert a file by itself, and the child's git obeys them.
    mkdir -p "$TMPDIR/apart/info"
    ln -sf "$common/info/attributes" "$TMPDIR/apart/info/attributes"
    for key in core.autocrlf core.eol core.attributesFile; do
        value=$(own config --type=bool-or-str --get "$key") || continue
        git config --file "$TMPDIR/apart/config" -- "$key" "$value"
    done
}

# The child's git would clean a file that was never smudged, and so find it changed. An LFS
# pointer is cleaned to itself.
refuse_filters() {
    apart ls-files >"$TMPDIR/files"
    apart check-attr --stdin filter <"$TMPDIR/files" >"$TMPDIR/filters"
    found=$(grep -Ev -m 1 ': filter: (unspecified|unset|set|lfs)$' "$TMPDIR/filters") || return 0
    fail "Layby does not run the git filter \`${found##*: filter: }\`, which ${found%: filter: *} needs"
}

find_repository() {
    command -v git >/dev/null || fail "there is no git program on the service's PATH"
    common=$(in_repository --git-dir="$origin/.git" rev-parse --path-format=absolute --git-common-dir)
    admin="$common/worktrees/$name"
    source="$origin/.git"
    [ -z "$above" ] || source="$common/worktrees/$above"
}

find_head() {
    head=$(in_repository --git-dir="$source" rev-parse -q --verify 'HEAD^{commit}') ||
        fail "the git repository has no commit yet"
}

branch_tip() { shared rev-parse -q --verify "refs/heads/$branch" || true; }
unregister() { rm -rf "$admin" "$common/refs/heads/$branch.lock"; }

register() {
    unregister
    rm -f "$tree/.git"
    shared worktree add -q --no-checkout "$tree" "$branch"
}

# The folder is empty. A branch that is there already may hold work, so it is never moved.
make_new() {
    find_head
    unregister
    [ -n "$(branch_tip)" ] || shared branch -q --no-track "$branch" "$head"
    # git trips over a worktree that another git is just adding.
    register || { sleep 1; register; }
    set_apart "$(branch_tip)"
    apart read-tree -u --reset HEAD
    refuse_filters
    take_up
}

# Answers with the commit at which the branch leaves HEAD.
take_up() {
    find_head
    shared merge-base "$head" "refs/heads/$branch" || echo "$head"
}

# Answers "untouched", or with the count of commits, 1 if it is dirty, and the branch.
look() {
    tip=$(branch_tip)
    if [ ! -e "$tree" ]; then
        commits=$(shared rev-list --count "$base" $tip "^$base" --)
        if [ "$commits" = 0 ]; then echo untouched; else echo "$commits 0 $branch"; fi
        return
    fi
    head=$(own rev-parse --verify 'HEAD^{commit}')
    find_branch
    commits=$(shared rev-list --count "$end" "^$base" --)
    own rev-list --walk-reflogs HEAD -- >"$TMPDIR/visited"
    set_apart "$head"
    apart -c core.excludesFile="$common/info/exclude" \
        status --porcelain --untracked-files=normal --ignore-submodules=dirty >"$TMPDIR/found"
    find_stashes >>"$TMPDIR/found"
    dirty=0
    [ ! -s "$TMPDIR/found" ] || dirty=1
    [ "$commits$dirty" != 00 ] || find_hidden_work >"$TMPDIR/found"
    if [ "$commits" = 0 ] && [ ! -s "$TMPDIR/found" ]; then
        echo untouched
    else
        echo "$commits $dirty $reported"
    fi
}

# Sets the branch to report, and its end. Commits that only a detached HEAD has would go with the
# folder, so they get a branch. It is a new one, since a rebase may be under way on the child's own.
find_branch() {
    end=$head
    reported=$(own symbolic-ref -q --short HEAD || true)
    if [ -n "$reported" ] && [ "$head" = "$tip" ]; then return; fi
    beyond=$(shared rev-list -n 1 "$head" "^$base" ${tip:+"^$tip"} --)
    if [ -z "$beyond" ] && [ -n "$tip" ]; then
        reported=$branch end=$tip
    elif [ -z "$beyond" ]; then
        reported=${reported:-$branch}
    elif [ -z "$reported" ]; then
        reported=$branch-$(printf %.8s "$head")
        rm -f "$common/refs/heads/$reported.lock"
        shared show-ref -q --verify "refs/heads/$reported" ||
            shared branch -q --no-track "$reported" "$head"
    fi
}

# All worktrees share one stash, so an entry is told by the branch and the commit that it was made on.
find_stashes() {
    shared show-ref -q --verify refs/stash || return 0
    own log -g --no-show-signature --format=%gs HEAD -- >"$TMPDIR/moves"
    sed -n 's/^checkout: moving from .* to //p' "$TMPDIR/moves" >"$TMPDIR/places"
    [ ! -s "$TMPDIR/places" ] || echo "(no branch)" >>"$TMPDIR/places"
    shared log -g --no-show-signature --format=%P:%s refs/stash -- >"$TMPDIR/stashes"
    while IFS=: read -r parents title rest; do
        place=${title#*[Oo]n }
        if [ "$place" = "$branch" ] || {
            grep -qxF -e "$place" "$TMPDIR/places" && grep -qxF "${parents%% *}" "$TMPDIR/visited"
        }; then
            echo "$title"
        fi
    done <"$TMPDIR/stashes"
}

# What `git status` leaves out: commits that HEAD has left behind, ignored files, files that the
# index is told to pass over, and those in a submodule's folder.
find_hidden_work() {
    shared rev-list --stdin "^$base" <"$TMPDIR/visited"
    index="$TMPDIR/index"
    apart read-tree HEAD
    apart ls-tree -r -d HEAD >"$TMPDIR/folders"
    while read -r mode kind id path; do
        [ "$kind" != commit ] || printf '0 %s\t%s\n' "$id" "$path"
    done <"$TMPDIR/folders" | apart update-index --index-info
    apart ls-files --modified --others
}

remove() {
    unregister
    [ -z "$(branch_tip)" ] || shared branch -q -D "$branch"
}

# After a failure to make it. The branch goes only if HEAD has all of it.
abandon() {
    unregister
    in_repository --git-dir="$source" branch -q -d "$branch"
}

find_repository
