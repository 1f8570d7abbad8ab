package gitexec

import (
	"cmp"
	"context"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/errors"
)

// maxWork bounds, in bytes before compression, what one turn commits, and what it leaves uncommitted.
const maxWork = 512 << 20

// HarvestOptions say how an agent's work is taken.
type HarvestOptions struct {
	Base    SHA    // what the work is measured from; by default the last Reset's Base, or its Head
	Drop    Scope  // files that are put back as they are in Base
	Message string // for the host's commit, if one is needed
}

// A Harvest is an agent's work, now in the repository. No ref holds it yet.
type Harvest struct {
	Head    SHA
	Commits []SHA // those that Base lacks, oldest first
	Tree    SHA
}

func badWork(err error) error { return mark(err, ErrBadWork) }

func tooMuchWork() error {
	return badWork(errors.WithHint(errors.Newf("the work is larger than the limit of %d MiB", maxWork>>20),
		"add build output and downloads to .gitignore, and do not commit them"))
}

// Harvest takes the commits at the copy's HEAD, and adds one for whatever was left uncommitted or
// must be dropped. If the copy's .git is gone or broken, the files are committed on the commit of the
// last Reset. No process may be at work in the copy. It returns ErrNotFound if the copy was deleted
// or its last Reset did not finish, and ErrBadWork if the work is at fault.
func (c *Copy) Harvest(ctx context.Context, options HarvestOptions) (Harvest, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	where, err := c.enter(ctx)
	if err != nil {
		return Harvest{}, err
	}
	defer release(where.held)
	record, ok := c.record()
	if !ok {
		return Harvest{}, mark(errors.Newf("%s holds no work", c.Dir), ErrNotFound)
	}
	base := cmp.Or(options.Base, record.Base, record.Head)
	head, err := c.importHead(ctx, where, record.Head)
	if err != nil {
		return Harvest{}, err
	}
	edits, err := c.leftovers(ctx, where, record, head.Tree)
	if errors.IsAny(err, ErrTooLarge, syscall.ENAMETOOLONG) {
		err = badWork(err)
	}
	if err != nil {
		return Harvest{}, err
	}
	work := Harvest{Head: head.SHA}
	if work.Tree, err = c.repo.amend(ctx, head.Tree, edits, base, options.Drop); err != nil {
		return Harvest{}, err
	}
	if work.Tree != head.Tree {
		message := cmp.Or(options.Message, "Commit what the turn left")
		if work.Head, err = c.repo.CommitTree(ctx, work.Tree, message, head.SHA); err != nil {
			return Harvest{}, err
		}
	}
	work.Commits, err = c.repo.Commits(ctx, base, work.Head)
	return work, err
}

// amend applies edits to a tree, and then puts the files of drop back as they are in base.
func (r *Repo) amend(ctx context.Context, tree SHA, edits map[string]Entry, base SHA, drop Scope) (_ SHA, err error) {
	if len(edits) > 0 {
		if tree, err = r.EditTree(ctx, tree, edits); err != nil {
			return "", err
		}
	}
	return r.Restore(ctx, tree, base, drop)
}

// Restore returns a tree with the files of a scope put back as they are in base.
func (r *Repo) Restore(ctx context.Context, tree, base SHA, scope Scope) (SHA, error) {
	dropped, err := r.ChangesIn(ctx, tree, base, scope)
	if err != nil || len(dropped) == 0 {
		return tree, err
	}
	restore := map[string]Entry{}
	for _, change := range dropped {
		restore[change.Path] = change.New
	}
	return r.EditTree(ctx, tree, restore)
}

// A survey compares the files of a copy with a commit.
type survey struct {
	*Copy
	unseen    map[string]Entry // tracked, not known to be untouched, and not met yet
	given     map[string]bool  // uncommitted files that the Reset wrote; no ignore rule hides these
	copiedIn  []string
	modules   string // the text of .gitmodules
	stamps    map[string]stamp
	changed   []string
	untracked []string
}

// leftovers returns the edits that turn tree into the copy's files.
func (c *Copy) leftovers(ctx context.Context, where call, record resetRecord, tree SHA) (map[string]Entry, error) {
	top, err := c.repo.folder(ctx, tree)
	if err != nil {
		return nil, err
	}
	given, err := c.repo.Changes(ctx, record.Head, record.Tree)
	if err != nil {
		return nil, err
	}
	s := survey{Copy: c, unseen: map[string]Entry{},
		given: map[string]bool{}, copiedIn: record.CopiedIn, stamps: map[string]stamp{}}
	if modules, err := c.repo.ReadFile(ctx, tree, ".gitmodules", maxMetadata); err == nil {
		s.modules = string(modules)
	}
	edits := map[string]Entry{}
	for _, file := range given {
		s.given[file.Path] = file.New.Mode != ""
		if file.New.Mode != ModeSubmodule {
			continue
		}
		if now, err := c.repo.entryAt(ctx, tree, file.Path); err == nil && now == file.Old {
			s.unseen[file.Path], edits[file.Path] = file.New, file.New
		}
	}
	c.loadStamps(record.Attributes)
	if err := s.folder(ctx, "", top, c.known); err != nil {
		return nil, err
	}
	for name := range s.unseen {
		edits[name] = Entry{}
	}
	added, err := c.notIgnored(ctx, where, s.untracked)
	if err != nil {
		return nil, err
	}
	return edits, s.store(ctx, where, append(added, s.changed...), edits)
}

// folder visits whatever in a tracked folder is not known to be untouched.
func (s *survey) folder(ctx context.Context, prefix string, want *folder, known *stamped) error {
	known = known.recall(ctx, s.repo)
	l, err := s.list(prefix, want, known)
	for i := 0; err == nil && i < len(want.entries); i++ {
		entry, st := want.entries[i], l.stamps[i]
		if known.stampOf(want, i).is(st) {
			continue
		}
		name := prefix + entry.name
		if want.subs[i] != nil && st.Mode.IsDir() {
			err = s.folder(ctx, name+"/", want.subs[i], known.sub(entry.name))
			continue
		}
		if s.expect(name, entry.Entry, want.subs[i]); st != (stamp{}) {
			err = descend(s.Dir, name, st, s.visit)
		}
	}
	for name, st := range l.strays {
		if err == nil {
			err = descend(s.Dir, name, st, s.visit)
		}
	}
	return err
}

// expect notes a tracked file, or all those of a folder, as not met yet.
func (s *survey) expect(name string, entry Entry, sub *folder) {
	if _, noted := s.unseen[name]; sub == nil && !noted {
		s.unseen[name] = entry
	} else if sub != nil {
		for i, child := range sub.entries {
			s.expect(name+"/"+child.name, child.Entry, sub.subs[i])
		}
	}
}

func (s *survey) visit(name string, st stamp) (bool, error) {
	entry, tracked := s.unseen[name]
	switch {
	case !validName(path.Base(name)):
		return false, nil
	case st.Mode.IsDir() && entry.Mode == ModeSubmodule && !s.nestedRepository(name):
		delete(s.unseen, name)
		return false, nil
	case st.Mode.IsDir() && strings.Count(name, "/") >= maxDepth:
		return false, badWork(errors.Newf("folders are nested more than %d deep", maxDepth))
	case st.Mode.IsDir():
		return !s.kept(name), nil
	case modeOf(st) == "":
		// Git would wait for ever on a FIFO named .gitignore.
		return false, errors.WithStack(os.Remove(s.path(name)))
	}
	delete(s.unseen, name)
	switch _, copied := slices.BinarySearch(s.copiedIn, name); {
	case tracked && s.holds(name, st, entry):
		return false, nil
	case tracked || s.given[name]:
		s.changed = append(s.changed, name)
	case copied || s.kept(name):
		return false, nil
	default:
		s.untracked = append(s.untracked, name)
	}
	s.stamps[name] = st
	if st.Mode.IsRegular() && st.Mode&0o400 == 0 {
		return false, errors.WithStack(os.Chmod(s.path(name), st.Mode.Perm()|0o400))
	}
	return false, nil
}

// nestedRepository reports whether a folder that was committed as a submodule is only a repository
// that the agent made. Nobody else has its commits, so its files are taken instead.
func (s *survey) nestedRepository(name string) bool {
	return exists(s.path(name+"/.git")) && !strings.Contains(s.modules, name)
}

// store writes files to the repository, and adds their entries to edits.
func (s *survey) store(ctx context.Context, where call, names []string, edits map[string]Entry) error {
	var size int64
	var regular []string
	var input strings.Builder
	for _, name := range names {
		if size += s.stamps[name].Size; size > maxWork {
			return tooMuchWork()
		}
		if modeOf(s.stamps[name]) != ModeSymlink {
			regular = append(regular, name)
			input.WriteString(quote(name) + "\n")
		} else if err := s.storeLink(ctx, name, edits); err != nil {
			return err
		}
	}
	if len(regular) == 0 {
		return nil
	}
	out, err := s.repo.run(ctx, where.feed(input.String()), "hash-object", "-w", "--stdin-paths")
	if refused(err) {
		return badWork(err)
	}
	for i, sha := range lines(out) {
		edits[regular[i]] = Entry{modeOf(s.stamps[regular[i]]), SHA(sha)}
	}
	return err
}

func (s *survey) storeLink(ctx context.Context, name string, edits map[string]Entry) error {
	if strings.EqualFold(path.Base(name), ".gitmodules") {
		return badWork(errors.Newf("%s is a symlink, which git forbids", name))
	}
	target, err := os.Readlink(s.path(name))
	if err != nil {
		return errors.WithStack(err)
	}
	sha, err := s.repo.WriteBlob(ctx, []byte(target))
	edits[name] = Entry{ModeSymlink, sha}
	return err
}
