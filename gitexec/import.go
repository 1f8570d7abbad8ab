package gitexec

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"
)

// maxRefFile bounds what is read of an agent's HEAD, ref or packed-refs.
const maxRefFile = 16 << 20

// readAgentFile returns "" unless name is a regular file in the copy's .git, reached by no symlink.
func (c *Copy) readAgentFile(name string) string {
	path := c.path(".git/" + name)
	for dir := filepath.Dir(path); dir != c.Dir; dir = filepath.Dir(dir) {
		if !isDir(dir) {
			return ""
		}
	}
	file, err := openRegular(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	data, _ := io.ReadAll(io.LimitReader(file, maxRefFile))
	return strings.TrimSpace(string(data))
}

// agentHead reads the copy's HEAD as data. It returns "" if that leads to no object id.
func (c *Copy) agentHead() SHA {
	const maxSymbolicRefs = 5
	value := c.readAgentFile("HEAD")
	for range maxSymbolicRefs {
		name, symbolic := strings.CutPrefix(value, "ref: ")
		if !symbolic || !Ref(name).valid() {
			break
		}
		if value = c.readAgentFile(name); value != "" {
			continue
		}
		for _, line := range lines(c.readAgentFile("packed-refs")) {
			if sha, ok := strings.CutSuffix(line, " "+name); ok {
				value = sha
			}
		}
	}
	if !SHA(value).valid() {
		return ""
	}
	return SHA(value)
}

// importHead brings the copy's HEAD into the repository. If it cannot be read, start stands in.
func (c *Copy) importHead(ctx context.Context, where call, start SHA) (Commit, error) {
	head := c.agentHead()
	if head != "" && head != start {
		if err := c.importLFS(ctx); err != nil {
			return Commit{}, err
		}
		pack, err := c.repo.namelessFile()
		if err != nil {
			return Commit{}, err
		}
		defer func() { _ = pack.Close() }()
		switch err := despiteKills(ctx, func() error { return c.pack(ctx, where, head, start, pack) }); {
		case err == nil:
			return c.unpack(ctx, where, head, pack)
		case !refused(err):
			return Commit{}, err
		}
	}
	return c.repo.Commit(ctx, start)
}

// pack writes the objects that head needs and the repository lacks. Git sees only the agent's plain
// object files, not its alternates or commit graphs. The pack is not compressed, so its size is the
// true size of the work.
func (c *Copy) pack(ctx context.Context, where call, head, start SHA, to *os.File) error {
	_, err := to.Seek(0, io.SeekStart) // an earlier try may have been killed
	if err := errors.Join(err, to.Truncate(0), c.keepOnlyObjects()); err != nil {
		return errors.Wrap(err, "collect the agent's objects")
	}
	limited := &limitWriter{to: to, room: maxWork}
	where = where.with("GIT_OBJECT_DIRECTORY="+c.path(agentObjects), "GIT_ALTERNATE_OBJECT_DIRECTORIES="+quote(c.repo.objectDir())).
		feed(string(head) + "\n^" + string(start) + "\n")
	where.stdout = limited
	_, err = c.repo.run(ctx, where, "pack-objects", "--revs", "--local", "--stdout", "--quiet",
		"--window=0", "--threads=1", "--no-reuse-object", "--compression=0", "--no-use-bitmap-index")
	if limited.err != nil {
		return limited.err
	}
	return err
}

const agentObjects = ".git/objects"

// keepOnlyObjects removes from the agent's object folder all that is not a plain object file.
func (c *Copy) keepOnlyObjects() error {
	return walk(c.path(agentObjects), "", func(name string, s stamp) (bool, error) {
		folder, file, nested := strings.Cut(name, "/")
		switch ext := filepath.Ext(file); {
		case !nested && s.Mode.IsDir() && (folder == "pack" || folder == "info" || len(folder) == 2):
			return true, nil
		case s.Mode.IsRegular() && nested && (SHA(folder+file).valid() || ext == ".pack" || ext == ".idx"):
			return false, nil
		case name == "info/alternates" && c.readAgentFile("objects/"+name) == c.repo.objectDir():
			return false, nil // as the Reset wrote it
		}
		return false, removeAll(c.path(agentObjects + "/" + name))
	})
}

// unpack stores a pack's objects under the ids that their contents give them, if they are well
// formed and nothing that they point to is missing.
func (c *Copy) unpack(ctx context.Context, where call, head SHA, pack *os.File) (Commit, error) {
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return Commit{}, errors.WithStack(err)
	}
	where.stdin = pack
	_, err := c.repo.run(ctx, where, "unpack-objects", "-q", "--strict")
	var commit Commit
	if err == nil {
		commit, err = c.repo.Commit(ctx, head)
	}
	if refused(err) || errors.IsAny(err, ErrNotFound, ErrTooLarge) {
		return Commit{}, badWork(errors.Newf("the commits are not sound: %v", err))
	}
	return commit, err
}

// A limitWriter fails once the work is too large. It keeps its error, which git's own would hide.
type limitWriter struct {
	to   io.Writer
	room int64
	err  error
}

func (w *limitWriter) Write(p []byte) (n int, _ error) {
	if w.room -= int64(len(p)); w.room < 0 {
		w.err = tooMuchWork()
		return 0, fs.ErrClosed
	}
	n, w.err = w.to.Write(p)
	return n, w.err
}
