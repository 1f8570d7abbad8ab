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

// A fileScan is the host's equivalent of `git status`: it compares the files of a copy with a tree.
type fileScan struct {
	*Copy
	// Tracked files that may have changed and have not been found yet; after the scan, the deleted files.
	unseen          map[string]Entry
	handedOver      map[string]bool // uncommitted files that the Reset wrote; ignore rules do not apply to these
	record          resetRecord
	gitmodules      string           // the text of .gitmodules
	movedSubmodules map[string]Entry // submodules that the Reset gave another commit than Head has
	nestedRepos     map[string]bool  // repositories that the agent created and committed as submodules
	stats           map[string]fileStat
	changed         []string
	editedSetup     []string // files that the set-up command created, and that have changed since
	untracked       []string // after the scan, only those that git does not ignore
}

// scanFiles compares the copy's files with a tree, and also returns the loaded tree. It removes FIFOs and other special
// files, and makes changed files readable.
func (c *Copy) scanFiles(ctx context.Context, inv invocation, record resetRecord, tree events.SHA) (*fileScan, *treeNode, error) {
	top, err := c.repo.loadTree(ctx, tree)
	if err != nil {
		return nil, nil, err
	}
	handedOver, err := c.repo.Changes(ctx, record.Head, record.Tree)
	if err != nil {
		return nil, nil, err
	}
	s := &fileScan{
		Copy: c, record: record, unseen: map[string]Entry{}, handedOver: map[string]bool{},
		movedSubmodules: map[string]Entry{}, nestedRepos: map[string]bool{}, stats: map[string]fileStat{},
	}
	if modules, err := c.repo.ReadFile(ctx, tree, ".gitmodules", maxMetadata); err == nil {
		s.gitmodules = string(modules)
	}
	for _, file := range handedOver {
		s.handedOver[file.Path] = file.New.Mode != ""
		if file.New.Mode != ModeSubmodule {
			continue
		}
		if now, err := c.repo.entryAt(ctx, tree, file.Path); err == nil && now == file.Old {
			s.unseen[file.Path], s.movedSubmodules[file.Path] = file.New, file.New
		}
	}
	c.loadStatCache(record.Attributes)
	if err := s.scanDir(ctx, "", top, c.statCache); err != nil {
		return nil, nil, err
	}
	s.untracked, err = c.notIgnored(ctx, inv, s.untracked)
	return s, top, err
}

// edits stores the changed and untracked files, and returns the edits that turn the tree into the copy's files.
func (s *fileScan) edits(ctx context.Context, inv invocation) (map[string]Entry, error) {
	edits := s.movedSubmodules
	for name := range s.unseen {
		edits[name] = Entry{}
	}
	return edits, s.store(ctx, inv, slices.Concat(s.untracked, s.changed), edits)
}

func inSorted(names []string, name string) bool {
	_, found := slices.BinarySearch(names, name)
	return found
}

// scanDir visits each name in a tracked folder that the stat cache does not prove to be unchanged.
func (s *fileScan) scanDir(ctx context.Context, prefix string, want *treeNode, cached *statCache) error {
	cached = cached.withEntries(ctx, s.repo)
	listing, err := s.listDir(prefix, want, cached)
	for i := 0; err == nil && i < len(want.entries); i++ {
		entry, st := want.entries[i], listing.stats[i]
		if cached.statOf(want, i).matches(st) {
			continue
		}
		name := prefix + entry.name
		if want.subs[i] != nil && st.Mode.IsDir() {
			err = s.scanDir(ctx, name+"/", want.subs[i], cached.sub(entry.name))
			continue
		}
		s.expect(name, entry.Entry, want.subs[i])
		if st != (fileStat{}) {
			err = descend(s.Dir, name, st, s.visit)
		}
	}
	for name, st := range listing.untracked {
		if err == nil {
			err = descend(s.Dir, name, st, s.visit)
		}
	}
	return err
}

// expect adds a tracked file, or every file under a tracked folder, to unseen.
func (s *fileScan) expect(name string, entry Entry, sub *treeNode) {
	if _, noted := s.unseen[name]; sub == nil && !noted {
		s.unseen[name] = entry
	} else if sub != nil {
		for i, child := range sub.entries {
			s.expect(name+"/"+child.name, child.Entry, sub.subs[i])
		}
	}
}

// visit is the visitor that classifies a path as unchanged, changed, untracked or not part of the work.
func (s *fileScan) visit(name string, st fileStat) (bool, error) {
	entry, tracked := s.unseen[name]
	switch {
	case !validName(path.Base(name)):
		return false, nil
	case st.Mode.IsDir() && entry.Mode == ModeSubmodule && !s.isNestedRepository(name):
		delete(s.unseen, name)
		return false, nil
	case st.Mode.IsDir() && strings.Count(name, "/") >= maxDepth:
		return false, badWork(errors.Newf("folders are nested more than %d deep", maxDepth))
	case st.Mode.IsDir():
		if entry.Mode == ModeSubmodule {
			s.nestedRepos[name] = true
		}
		return !s.isKept(name), nil
	case modeOf(st) == "":
		// Git would wait for ever on a FIFO named .gitignore.
		return false, errors.WithStack(os.Remove(s.path(name)))
	}
	delete(s.unseen, name)
	switch {
	case tracked && s.fileMatches(name, st, entry):
		return false, nil
	case tracked || s.handedOver[name]:
		s.changed = append(s.changed, name)
	case s.isKept(name) || inSorted(s.record.CopiedIn, name):
		return false, nil
	case inSorted(s.record.Setup.Added, name):
		if st.Changed <= s.record.Setup.Ended {
			return false, nil
		}
		s.editedSetup = append(s.editedSetup, name)
	default:
		s.untracked = append(s.untracked, name)
	}
	s.stats[name] = st
	if st.Mode.IsRegular() && st.Mode&0o400 == 0 {
		return false, errors.WithStack(os.Chmod(s.path(name), st.Mode.Perm()|0o400))
	}
	return false, nil
}

// isNestedRepository reports whether a folder that was committed as a submodule is really a repository that the agent
// created. Nobody else has its commits, so its files are taken as ordinary files.
func (s *fileScan) isNestedRepository(name string) bool {
	return exists(s.path(name+"/.git")) && !strings.Contains(s.gitmodules, name)
}

// store writes the named files to the repository as blobs, and adds their entries to edits.
func (s *fileScan) store(ctx context.Context, inv invocation, names []string, edits map[string]Entry) error {
	var size int64
	var regular []string
	var input strings.Builder
	for _, name := range names {
		size += s.stats[name].Size
		if size > maxWorkBytes {
			return tooMuchWork()
		}
		if modeOf(s.stats[name]) != ModeSymlink {
			regular = append(regular, name)
			input.WriteString(quote(name) + "\n")
		} else if err := s.storeLink(ctx, name, edits); err != nil {
			return err
		}
	}
	if len(regular) == 0 {
		return nil
	}
	out, err := s.repo.run(ctx, inv.withInput(input.String()), "hash-object", "-w", "--stdin-paths")
	if isInputError(err) {
		return badWork(err)
	}
	for i, sha := range lines(out) {
		edits[regular[i]] = Entry{modeOf(s.stats[regular[i]]), events.SHA(sha)}
	}
	return err
}

func (s *fileScan) storeLink(ctx context.Context, name string, edits map[string]Entry) error {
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

// fileMatches reports whether the file at name has exactly the mode and the bytes of entry. A file that git converts on
// checkout never matches.
func (c *Copy) fileMatches(name string, s fileStat, entry Entry) bool {
	if modeOf(s) != entry.Mode || s.Size > maxWorkBytes {
		return false
	}
	if entry.Mode == ModeSymlink {
		target, _ := os.Readlink(c.path(name))
		id, _ := c.repo.format.id(blobType, int64(len(target)), strings.NewReader(target))
		return id == entry.SHA
	}
	file, err := openRegular(c.path(name))
	if err != nil {
		return false
	}
	defer func() { _ = file.Close() }()
	id, err := c.repo.format.id(blobType, s.Size, file)
	return err == nil && id == entry.SHA
}
