package gitexec

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// A survey compares the files of a copy with a commit.
type survey struct {
	*Copy
	unseen      map[string]Entry // tracked, not known to be untouched, and not met yet; in the end, deleted
	given       map[string]bool  // uncommitted files that the Reset wrote; no ignore rule hides these
	record      resetRecord
	modules     string           // the text of .gitmodules
	moved       map[string]Entry // submodules that the Reset moved without committing that
	nested      map[string]bool  // repositories of the agent's that it committed as submodules
	stamps      map[string]stamp
	changed     []string
	editedSetup []string // files that the set-up made, and that have changed since
	untracked   []string // in the end, only those that git does not ignore
}

// survey compares the copy's files with a tree, which it returns as a folder. It removes FIFOs and their like.
func (c *Copy) survey(ctx context.Context, where call, record resetRecord, tree events.SHA) (*survey, *folder, error) {
	top, err := c.repo.folder(ctx, tree)
	if err != nil {
		return nil, nil, err
	}
	given, err := c.repo.Changes(ctx, record.Head, record.Tree)
	if err != nil {
		return nil, nil, err
	}
	s := &survey{
		Copy: c, record: record, unseen: map[string]Entry{}, given: map[string]bool{},
		moved: map[string]Entry{}, nested: map[string]bool{}, stamps: map[string]stamp{},
	}
	if modules, err := c.repo.ReadFile(ctx, tree, ".gitmodules", maxMetadata); err == nil {
		s.modules = string(modules)
	}
	for _, file := range given {
		s.given[file.Path] = file.New.Mode != ""
		if file.New.Mode != ModeSubmodule {
			continue
		}
		if now, err := c.repo.entryAt(ctx, tree, file.Path); err == nil && now == file.Old {
			s.unseen[file.Path], s.moved[file.Path] = file.New, file.New
		}
	}
	c.loadStamps(record.Attributes)
	if err := s.folder(ctx, "", top, c.known); err != nil {
		return nil, nil, err
	}
	s.untracked, err = c.notIgnored(ctx, where, s.untracked)
	return s, top, err
}

// edits stores the changed and untracked files, and returns the edits that turn the tree into the copy's files.
func (s *survey) edits(ctx context.Context, where call) (map[string]Entry, error) {
	edits := s.moved
	for name := range s.unseen {
		edits[name] = Entry{}
	}
	return edits, s.store(ctx, where, slices.Concat(s.untracked, s.changed), edits)
}

func inSorted(names []string, name string) bool {
	_, found := slices.BinarySearch(names, name)
	return found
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
		if entry.Mode == ModeSubmodule {
			s.nested[name] = true
		}
		return !s.kept(name), nil
	case modeOf(st) == "":
		// Git would wait for ever on a FIFO named .gitignore.
		return false, errors.WithStack(os.Remove(s.path(name)))
	}
	delete(s.unseen, name)
	switch {
	case tracked && s.holds(name, st, entry):
		return false, nil
	case tracked || s.given[name]:
		s.changed = append(s.changed, name)
	case s.kept(name) || inSorted(s.record.CopiedIn, name):
		return false, nil
	case inSorted(s.record.Setup.Added, name):
		if st.Changed <= s.record.Setup.Ended {
			return false, nil
		}
		s.editedSetup = append(s.editedSetup, name)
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
		edits[regular[i]] = Entry{modeOf(s.stamps[regular[i]]), events.SHA(sha)}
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
