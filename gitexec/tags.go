package gitexec

import (
	"cmp"
	"context"
	"strconv"
	"strings"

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

// CreateTag makes an annotated tag, and signs it if git's config asks for that. It fails, and changes no ref, if the name exists.
func (r *Repo) CreateTag(ctx context.Context, name string, commit events.SHA, message string) (Tag, error) {
	if !Ref(tagPrefix + name).valid() {
		return Tag{}, errors.Newf("%q cannot be the name of a tag", name)
	}
	inv, err := r.asOperator(ctx)
	always, alwaysErr := r.isOn(ctx, "tag.gpgsign")
	annotated, annotatedErr := r.isOn(ctx, "tag.forcesignannotated")
	if err := cmp.Or(err, alwaysErr, annotatedErr); err != nil {
		return Tag{}, err
	}
	run, kind := r.run, "--annotate"
	if always || annotated {
		run, kind = r.runSigning, "--sign"
	}
	inv.outlivesHost = true
	if _, err := run(ctx, inv.withInput(Commit{Message: message}.storedMessage()), "tag", kind, "--cleanup=verbatim", "--file=-", "--", name, string(commit)); err != nil {
		return Tag{}, err
	}
	object, err := r.lookUp(ctx, "info", tagPrefix+name)
	return Tag{Object: object.sha, Commit: commit}, err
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
