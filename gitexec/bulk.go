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

// Uncommitted files past these limits are taken for build output or downloads, and the host does not commit them for an agent.
const (
	maxLeftoverFile  = 5 << 20
	maxLeftoverFiles = 500
	maxLeftoverBytes = 20 << 20
)

const secondCopy = "a second copy of the repository"

// Stray is a file or folder that an agent left uncommitted, and that is unlikely to be part of its work.
type Stray struct {
	Path string
	// Description says what it seems to be, such as "a second copy of the repository".
	Description string
	files       []string
}

// separateBulk takes the bulk out of the survey's changed and untracked files, and returns it.
func (s *survey) separateBulk(ctx context.Context, where call, top *folder) ([]Stray, error) {
	reasons, err := s.bulkFolders(ctx, top)
	if err != nil {
		return nil, err
	}
	large, err := s.largeFiles(ctx, where, top)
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
		return name, fmt.Sprintf("a file of %d MiB", s.stamps[name].Size>>20)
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
	small := slices.DeleteFunc(slices.Clone(s.untracked), func(name string) bool { return s.stamps[name].Size > maxLeftoverFile })
	if count, size := len(small), s.size(small); count > maxLeftoverFiles || size > maxLeftoverBytes {
		why := fmt.Sprintf("part of %d new files of %d MiB in all", count, size>>20)
		s.untracked = separate(s.untracked, func(name string) (string, string) { return top.firstMissing(name), why })
	}
	var bulk []Stray
	for _, root := range slices.Sorted(maps.Keys(found)) {
		bulk = append(bulk, *found[root])
	}
	return bulk, nil
}

// bulkFolders says of each folder of untracked files that is bulk why it is.
func (s *survey) bulkFolders(ctx context.Context, top *folder) (map[string]string, error) {
	const fewestForACopy = 3
	// A copy has nearly all the tracked files. Those that were moved into a folder are no longer in their places.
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
			if counts[dir]++; tracked[name[len(dir)+1:]] {
				copies[dir]++
			}
		}
	}
	reasons := map[string]string{}
	for dir, count := range counts {
		switch gitLink := stampAt(s.path(dir + "/.git")); {
		case !top.hasRoomFor(dir) && !s.nested[dir]:
		case copies[dir] >= enough || gitLink != (stamp{}) && gitLink.Mode.IsRegular():
			reasons[dir] = secondCopy
		case path.Base(dir) == "node_modules" || exists(s.path(dir+"/pyvenv.cfg")):
			reasons[dir] = "installed dependencies"
		case count > maxLeftoverFiles:
			reasons[dir] = fmt.Sprintf("%d new files", count)
		}
	}
	return reasons, nil
}

// firstMissing returns the topmost folder of a path that f lacks, with a slash, or else the path.
func (f *folder) firstMissing(name string) string {
	for dir := range parents(name) {
		if f.hasRoomFor(dir) {
			return dir + "/"
		}
	}
	return name
}

func (s *survey) size(names []string) (size int64) {
	for _, name := range names {
		size += s.stamps[name].Size
	}
	return size
}

// largeFiles returns the files that are too large to commit unasked. One that LFS takes, or that was about as large before, is not.
func (s *survey) largeFiles(ctx context.Context, where call, top *folder) (map[string]bool, error) {
	names := slices.DeleteFunc(slices.Concat(s.changed, s.untracked), func(name string) bool {
		size := s.stamps[name].Size
		if size <= maxLeftoverFile || s.given[name] {
			return true
		}
		entry, _ := s.repo.entryAt(ctx, top.sha, name)
		was, _ := s.repo.lookUp(ctx, "info", string(entry.SHA)) // of a new file there is nothing to read
		return size <= 2*was.size
	})
	filters, err := s.repo.checkAttribute(ctx, where, "filter", names)
	large := map[string]bool{}
	for _, name := range names {
		large[name] = filters[name] != lfsFilter
	}
	return large, err
}

// keepApart adds to a harvest's side work a commit of some files, as they are. They go into one pack, since they may be very many.
func (s *survey) keepApart(ctx context.Context, where call, parent events.SHA, names []string, what string, work *Work) error {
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
		// Without its commit the ref is not written, and the next harvest does not meet it.
		_, _ = to.WriteString("\nget-mark :1\nreset refs/bulk\n\ndone\n")
		written <- errors.Join(err, to.Flush(), output.Close())
	}()
	where.stdin = input
	out, err := s.repo.run(ctx, where, "fast-import", "--quiet", "--done", "--date-format=now", "--big-file-threshold=1m")
	_ = input.Close()
	work.OtherCommits = append(work.OtherCommits, OtherCommit{Commit: events.SHA(strings.TrimSpace(out)), Description: what, TooLarge: true})
	return errors.CombineErrors(err, <-written)
}

func (s *survey) streamFile(to io.Writer, name string) error {
	mode, size := modeOf(s.stamps[name]), s.stamps[name].Size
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
