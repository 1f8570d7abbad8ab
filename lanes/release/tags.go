package release

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
	"landfall/gitexec"
	"landfall/internal/tagname"
	"landfall/lanes/faults"
	"landfall/lanes/refstore"
	"landfall/lanes/waits"
	"landfall/projections"
)

// A tagSet is the tags of this clone and of the remote, if there is one. Landfall fetches no tags, so the two may differ.
type tagSet struct {
	repo          *gitexec.Repo
	local, remote map[string]gitexec.Tag
	// names are those of both, in order.
	names []string
}

func readTags(ctx context.Context, repo *gitexec.Repo, refs *refstore.Stores, remote string) (tags tagSet, err error) {
	tags.repo = repo
	if tags.local, err = repo.Tags(ctx); err == nil && remote != "" {
		defer waits.ForRemote(ctx, remote, "list its tags")()
		tags.remote, err = refs.Remote(remote).Git.Tags(ctx)
	}
	tags.names = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(tags.local)), maps.Keys(tags.remote)))))
	return tags, faults.FromRemote(err)
}

func (t tagSet) commitOf(name string) events.SHA {
	return cmp.Or(t.remote[name].Commit, t.local[name].Commit)
}

// conflict returns why a commit cannot be tagged with a name, or nil. A tag that is already on that commit is no conflict.
func (t tagSet) conflict(name string, commit events.SHA) error {
	for _, tag := range []gitexec.Tag{t.remote[name], t.local[name]} {
		if tag.Commit != "" && tag.Commit != commit {
			return errors.Newf("the tag %s is already on %s, and a tag is never moved", name, tag.Commit.Short())
		}
	}
	for _, other := range t.names {
		if strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return errors.Newf("git cannot have a tag %s beside the tag %s", name, other)
		}
	}
	return nil
}

// addToBatch names the head's tag, and the tag that a first release starts from. It returns the commit that the batch
// starts from, which for any later release is since.
func (t tagSet) addToBatch(ctx context.Context, batch *projections.Batch, view projections.ReleaseView, since events.SHA) (_ events.SHA, err error) {
	var pattern tagname.Pattern
	if view.Settings.Tag != "" {
		if pattern, err = tagname.Parse(view.Settings.Tag); err != nil {
			return "", errors.Wrap(err, "release.tag")
		}
	}
	if batch.Previous == "" {
		if batch.SinceTag, err = t.lastBefore(ctx, view.Head, pattern); err != nil {
			return "", err
		}
		since = t.commitOf(batch.SinceTag)
	}
	if view.ChosenTag != nil {
		batch.Tag = *view.ChosenTag
	} else if view.Settings.Tag != "" {
		batch.Tag, err = t.nextName(ctx, pattern, view, since)
	}
	if errors.Is(err, errHistoryCut) {
		batch.Tag, batch.TagConflict, err = "", err.Error(), nil
	}
	if conflict := t.conflict(batch.Tag, view.Head); batch.Tag != "" && conflict != nil {
		batch.TagConflict = conflict.Error()
	}
	return since, err
}

// lastBefore returns the newest tag among head's ancestors, or "". It prefers those that match the pattern. A tag on head
// itself names the release that is being made, so it does not count.
func (t tagSet) lastBefore(ctx context.Context, head events.SHA, pattern tagname.Pattern) (string, error) {
	for _, fits := range []func(string) bool{pattern.Matches, func(string) bool { return true }} {
		tagged, names := map[events.SHA]bool{}, map[events.SHA]string{}
		for _, name := range t.names {
			if commit := t.commitOf(name); commit != head && fits(name) {
				tagged[commit], names[commit] = true, name
			}
		}
		if commit, err := t.repo.NewestAncestor(ctx, head, tagged); commit != "" || err != nil {
			return names[commit], err
		}
	}
	return "", nil
}

// nextName fills in the pattern for the head. A head that already has a tag of that pattern keeps it.
func (t tagSet) nextName(ctx context.Context, pattern tagname.Pattern, view projections.ReleaseView, since events.SHA) (string, error) {
	for _, name := range slices.Backward(t.names) {
		if t.commitOf(name) == view.Head && pattern.Matches(name) {
			return name, nil
		}
	}
	version, err := t.nextVersion(ctx, pattern, view, since)
	values := tagname.Values{Version: version, Time: view.Time, Commit: view.Head}
	values.Number = pattern.NextNumber(t.names, values)
	return pattern.Fill(values), err
}

var errHistoryCut = errors.New("the next version cannot be worked out, because this shallow clone ends before the last one: run `git fetch --unshallow`")

// nextVersion returns the version that follows the highest one among head's ancestors. If a rewrite has
// left none there, it follows the highest of all, and is judged by the commits after since.
func (t tagSet) nextVersion(ctx context.Context, pattern tagname.Pattern, view projections.ReleaseView, since events.SHA) (tagname.Version, error) {
	head, commits := view.Head, map[tagname.Version]events.SHA{}
	for _, name := range t.names {
		if version, ok := pattern.VersionOf(name); ok {
			commits[version] = t.commitOf(name)
		}
	}
	if len(commits) == 0 {
		return tagname.FirstVersion, nil
	}
	versions := slices.SortedFunc(maps.Keys(commits), tagname.Version.Compare)
	last, found := versions[len(versions)-1], false
	for _, version := range slices.Backward(versions) {
		if reachable, err := t.repo.IsKnownAncestor(ctx, commits[version], head); err != nil {
			return last, err
		} else if reachable {
			last, since, found = version, commits[version], true
			break
		}
	}
	if !found && t.repo.IsShallow() {
		return last, errHistoryCut
	}
	// Merged commits count too, since those may be the only conventional ones.
	history, err := t.repo.Log(ctx, gitexec.LogOptions{From: since, To: head})
	var messages []string
	for _, commit := range history {
		messages = append(messages, commit.Message)
		for _, l := range landedBy(ctx, t.repo, view, commit) {
			messages = append(messages, l.message)
		}
	}
	return last.Next(messages), err
}

// CheckTag returns why a commit cannot be tagged with a name, or nil.
func CheckTag(ctx context.Context, repo *gitexec.Repo, refs *refstore.Stores, remote, name string, commit events.SHA) error {
	tags, err := readTags(ctx, repo, refs, remote)
	if err != nil {
		return err
	}
	return errors.WithHint(tags.conflict(name, commit), "name another with `landfall release tag NAME`")
}

// Tag gives a successful promotion its tag, here and then on the remote. It does only what is missing, so it can be
// repeated, and it never moves a tag.
func Tag(ctx context.Context, repo *gitexec.Repo, refs *refstore.Stores, remote string, p *projections.Promotion) (events.Tagged, error) {
	tagged := events.Tagged{Commit: p.Commit, Tag: p.Tag, Remote: remote}
	tags, err := readTags(ctx, repo, refs, remote)
	if err == nil {
		err = cmp.Or(tagname.Check(p.Tag), tags.conflict(p.Tag, p.Commit))
	}
	if tagged.Object = tags.remote[p.Tag].Object; err != nil || tagged.Object != "" {
		return tagged, err
	}
	tag, exists := tags.local[p.Tag]
	if !exists {
		if err = refs.On(remote).Fetch(ctx, p.Commit); err == nil {
			tag, err = repo.CreateTag(ctx, p.Tag, p.Commit, p.Tag+"\n\n"+p.Notes)
		}
	}
	if tagged.Object = tag.Object; err != nil || remote == "" {
		return tagged, err
	}
	defer waits.ForRemote(ctx, remote, "take the push of the tag")()
	err = refs.Remote(remote).Git.PushTag(ctx, p.Tag, tag)
	if errors.Is(err, gitexec.ErrRefMoved) {
		err = errors.Newf("%s has just been given another tag of that name", remote)
	}
	return tagged, errors.Wrap(faults.FromRemote(err), "it is only in this clone")
}
