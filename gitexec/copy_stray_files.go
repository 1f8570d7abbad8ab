package gitexec

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// Uncommitted files above these limits are assumed to be build output or downloads, and the host does not commit them
// as the agent's work.
const (
	maxUncommittedFileSize = 5 << 20
	maxUncommittedFiles    = 500
	maxUncommittedBytes    = 20 << 20
)

const secondCopy = "a second copy of the repository"

// A Stray is a file or folder that an agent left uncommitted and that is unlikely to be part of its work, such as
// installed dependencies or a very large file.
type Stray struct {
	Path string
	// Description says what it seems to be, such as "a second copy of the repository".
	Description string
	files       []string
}

// separateStrays removes the strays from the scan's changed and untracked files, and returns them.
func (s *fileScan) separateStrays(ctx context.Context, inv invocation, top *treeNode) ([]Stray, error) {
	reasons, err := s.strayFolders(ctx, top)
	if err != nil {
		return nil, err
	}
	large, err := s.largeFiles(ctx, inv, top)
	if err != nil {
		return nil, err
	}
	found := map[string]*Stray{}
	separate := func(names []string, classify func(name string) (root, why string)) []string {
		return slices.DeleteFunc(names, func(name string) bool {
			root, why := classify(name)
			if why == "" {
				return false
			}
			if found[root] == nil {
				found[root] = &Stray{Path: root, Description: why}
			}
			found[root].files = append(found[root].files, name)
			return true
		})
	}
	tooLarge := func(name string) (string, string) {
		if !large[name] {
			return "", ""
		}
		return name, fmt.Sprintf("a file of %d MiB", s.stats[name].Size>>20)
	}
	s.changed = separate(s.changed, tooLarge)
	s.untracked = separate(s.untracked, func(name string) (string, string) {
		for dir := range parents(name) {
			if reasons[dir] != "" {
				return dir + "/", reasons[dir]
			}
		}
		return tooLarge(name)
	})
	small := slices.DeleteFunc(slices.Clone(s.untracked), func(name string) bool { return s.stats[name].Size > maxUncommittedFileSize })
	if count, size := len(small), s.size(small); count > maxUncommittedFiles || size > maxUncommittedBytes {
		why := fmt.Sprintf("part of %d new files of %d MiB in all", count, size>>20)
		s.untracked = separate(s.untracked, func(name string) (string, string) { return top.firstMissing(name), why })
	}
	var strays []Stray
	for _, root := range slices.Sorted(maps.Keys(found)) {
		strays = append(strays, *found[root])
	}
	return strays, nil
}

// strayFolders returns the folders of untracked files that are strays, each with its description.
func (s *fileScan) strayFolders(ctx context.Context, top *treeNode) (map[string]string, error) {
	const fewestForACopy = 3
	// A folder is a second copy of the repository if it repeats nearly all the tracked files. A file that was moved
	// into the folder does not count, since it is gone from its old path.
	enough := max(fewestForACopy, top.files*4/5)
	tracked := map[string]bool{}
	if len(s.untracked) >= enough {
		files, err := s.repo.Changes(ctx, "", top.sha)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			_, gone := s.unseen[file.Path]
			tracked[file.Path] = !gone
		}
	}
	counts, copies := map[string]int{}, map[string]int{}
	for _, name := range s.untracked {
		for dir := range parents(name) {
			counts[dir]++
			if tracked[name[len(dir)+1:]] {
				copies[dir]++
			}
		}
	}
	reasons := map[string]string{}
	for dir, count := range counts {
		switch gitLink := lstat(s.path(dir + "/.git")); {
		case !top.hasRoomFor(dir) && !s.nestedRepos[dir]:
		case copies[dir] >= enough || gitLink != (fileStat{}) && gitLink.Mode.IsRegular():
			reasons[dir] = secondCopy
		case path.Base(dir) == "node_modules" || exists(s.path(dir+"/pyvenv.cfg")):
			reasons[dir] = "installed dependencies"
		case count > maxUncommittedFiles:
			reasons[dir] = fmt.Sprintf("%d new files", count)
		}
	}
	return reasons, nil
}

// firstMissing returns the topmost folder above a path that the tree lacks, with a trailing slash. If there is none, it
// returns the path.
func (f *treeNode) firstMissing(name string) string {
	for dir := range parents(name) {
		if f.hasRoomFor(dir) {
			return dir + "/"
		}
	}
	return name
}

func (s *fileScan) size(names []string) (size int64) {
	for _, name := range names {
		size += s.stats[name].Size
	}
	return size
}

// largeFiles returns the files that are too large for the host to commit. It excepts a file that LFS stores, and one
// that has at most doubled in size.
func (s *fileScan) largeFiles(ctx context.Context, inv invocation, top *treeNode) (map[string]bool, error) {
	names := slices.DeleteFunc(slices.Concat(s.changed, s.untracked), func(name string) bool {
		size := s.stats[name].Size
		if size <= maxUncommittedFileSize || s.handedOver[name] {
			return true
		}
		entry, _ := s.repo.entryAt(ctx, top.sha, name)
		was, _ := s.repo.lookUp(ctx, "info", string(entry.SHA)) // for a new file the lookup fails, and the size is 0
		return size <= 2*was.size
	})
	filters, err := s.repo.checkAttribute(ctx, inv, "filter", names)
	large := map[string]bool{}
	for _, name := range names {
		large[name] = filters[name] != lfsFilter
	}
	return large, err
}

// commitSeparately commits the named files, unfiltered, on top of parent, and adds that commit to work.OtherCommits. It
// uses `git fast-import`, which writes one pack, since there may be very many files.
func (s *fileScan) commitSeparately(ctx context.Context, inv invocation, parent events.SHA, names []string, what string, work *Work) error {
	config, err := s.repo.settings(ctx)
	if err != nil {
		return err
	}
	input, output := io.Pipe()
	written := make(chan error, 1)
	go func() {
		message := "Keep " + what + "\n"
		to := bufio.NewWriter(output)
		_, err := fmt.Fprintf(to, "commit refs/bulk\nmark :1\ncommitter %s now\ndata %d\n%sfrom %s\n", config.identity(), len(message), message, parent)
		for i := 0; err == nil && i < len(names); i++ {
			err = s.streamFile(to, names[i])
		}
		// The reset keeps fast-import from writing refs/bulk, where the next call would find it.
		_, _ = to.WriteString("\nget-mark :1\nreset refs/bulk\n\ndone\n")
		written <- errors.Join(err, to.Flush(), output.Close())
	}()
	inv.stdin = input
	out, err := s.repo.run(ctx, inv, "fast-import", "--quiet", "--done", "--date-format=now", "--big-file-threshold=1m")
	_ = input.Close()
	work.OtherCommits = append(work.OtherCommits, OtherCommit{Commit: events.SHA(strings.TrimSpace(out)), Description: what, TooLarge: true})
	return errors.CombineErrors(err, <-written)
}

func (s *fileScan) streamFile(to io.Writer, name string) error {
	mode, size := modeOf(s.stats[name]), s.stats[name].Size
	var content io.Reader
	if mode == ModeSymlink {
		target, err := os.Readlink(s.path(name))
		if err != nil {
			return errors.WithStack(err)
		}
		content, size = strings.NewReader(target), int64(len(target))
	} else {
		file, err := openRegular(s.path(name))
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		content = file
	}
	_, _ = fmt.Fprintf(to, "M %s inline %s\ndata %d\n", mode, quote(name), size)
	_, err := io.CopyN(to, content, size)
	return errors.WithStack(err)
}
