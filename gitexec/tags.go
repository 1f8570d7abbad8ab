package gitexec

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

const tagPrefix = "refs/tags/"

// A Tag is what a tag's ref holds, and the commit that this leads to. For a lightweight tag they are the same.
type Tag struct{ Object, Commit events.SHA }

// Tags returns the repository's tags by name.
func (r *Repo) Tags(ctx context.Context) (map[string]Tag, error) {
	out, err := r.git(ctx, "for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "--", tagPrefix)
	tags := map[string]Tag{}
	for _, line := range lines(out) {
		if fields := strings.Fields(line); len(fields) > 1 {
			tags[strings.TrimPrefix(fields[0], tagPrefix)] = Tag{Object: events.SHA(fields[1]), Commit: events.SHA(fields[len(fields)-1])}
		}
	}
	return tags, err
}

// Tags returns the remote's tags by name. It fetches nothing.
func (r Remote) Tags(ctx context.Context) (map[string]Tag, error) {
	const peeled = "^{}"
	refs, err := r.list(ctx, "--tags", tagPrefix+"*")
	tags := map[string]Tag{}
	for ref, object := range refs {
		if name, isTag := strings.CutPrefix(string(ref), tagPrefix); isTag && !strings.HasSuffix(name, peeled) {
			tags[name] = Tag{Object: object, Commit: cmp.Or(refs[ref+peeled], object)}
		}
	}
	return tags, err
}

// CreateTag makes an annotated tag. It fails, and changes no ref, if the name exists.
func (r *Repo) CreateTag(ctx context.Context, name string, commit events.SHA, message string) (Tag, error) {
	object, err := r.writeTag(ctx, name, commit, message)
	if err != nil {
		return Tag{}, err
	}
	absent := events.SHA(strings.Repeat("0", len(object)))
	return Tag{Object: object, Commit: commit}, r.updateRefs(ctx, refUpdate{ref: Ref(tagPrefix + name), from: absent, to: object})
}

// writeTag stores a tag object. Unlike `git tag`, it keeps the lines that start with #, and starts no editor or signer.
func (r *Repo) writeTag(ctx context.Context, name string, commit events.SHA, message string) (events.SHA, error) {
	if !Ref(tagPrefix + name).valid() {
		return "", errors.Newf("%q cannot be the name of a tag", name)
	}
	config, err := r.settings(ctx)
	if err == nil {
		err = r.mustExist(ctx, commit)
	}
	if err != nil {
		return "", err
	}
	now := time.Now()
	text := fmt.Sprintf("object %s\ntype commit\ntag %s\ntagger %s %d %s\n\n%s\n", commit, name,
		config.identity(), now.Unix(), now.Format("-0700"), strings.TrimRight(strings.ReplaceAll(message, "\x00", ""), "\n"))
	out, err := r.run(ctx, r.inCheckout().withInput(text), "hash-object", "-w", "-t", "tag", "--stdin")
	return events.SHA(strings.TrimSpace(out)), err
}

// PushTag creates a tag on the remote. It returns ErrRefMoved if the name holds another object there.
func (r Remote) PushTag(ctx context.Context, name string, tag Tag) error {
	return r.swap(ctx, Ref(tagPrefix+name), "", tag.Object)
}

// NewestAncestor returns the newest of some commits that is head or one of its ancestors, or "" if none is.
func (r *Repo) NewestAncestor(ctx context.Context, head events.SHA, among map[events.SHA]bool) (events.SHA, error) {
	if err := r.mustExist(ctx, head); err != nil || len(among) == 0 {
		return "", err
	}
	// The answer is usually near, and the whole history may be very long.
	for limit := maxWalk; ; limit *= 16 {
		out, err := r.git(ctx, "rev-list", "--max-count="+strconv.Itoa(limit), string(head), "--")
		if err != nil {
			return "", err
		}
		commits := lines(out)
		for _, commit := range commits {
			if among[events.SHA(commit)] {
				return events.SHA(commit), nil
			}
		}
		if len(commits) < limit {
			return "", nil
		}
	}
}
