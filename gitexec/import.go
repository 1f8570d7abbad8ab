package gitexec

import (
	"context"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// errUnreadable means that the agent's .git lacks a commit that it names, or part of one.
var errUnreadable = errors.New("the commit cannot be read")

// importRef brings the commit of one of the agent's refs into the repository. If it cannot be read, that of the last Reset stands in.
func (c *Copy) importRef(ctx context.Context, h harvesting, name string) (Commit, error) {
	if tip := h.git.resolve(name); tip != "" && tip != h.record.Head {
		if commit, err := c.importCommit(ctx, h, tip); !errors.Is(err, errUnreadable) {
			return commit, err
		}
	}
	return c.repo.Commit(ctx, h.record.Head)
}

// importCommit brings a commit of the agent's into the repository, with all that it needs.
func (c *Copy) importCommit(ctx context.Context, h harvesting, tip events.SHA) (Commit, error) {
	pack, err := c.repo.namelessFile()
	if err != nil {
		return Commit{}, err
	}
	defer func() { _ = pack.Close() }()
	where := c.awayFromFiles(h.where)
	switch err := despiteKills(ctx, func() error { return c.pack(ctx, h.git, where, tip, h.record.Head, pack) }); {
	case refused(err):
		return Commit{}, mark(err, errUnreadable)
	case err != nil:
		return Commit{}, err
	}
	return c.unpack(ctx, where, tip, pack)
}

// awayFromFiles is for a git that reads only objects. It would look for attributes among the agent's files, and wait for ever on a FIFO of that name.
func (c *Copy) awayFromFiles(where call) call {
	where.dir = c.hostDir
	return where.with("GIT_WORK_TREE=" + c.hostDir)
}

// amongObjects has git read an agent's objects beside the repository's.
func (c *Copy) amongObjects(where call, git agentGit) call {
	return where.with("GIT_OBJECT_DIRECTORY="+git.objects(), "GIT_ALTERNATE_OBJECT_DIRECTORIES="+quote(c.repo.objectDir()))
}

// pack writes the objects that head needs and the repository lacks. Git sees only the agent's plain
// object files, not its alternates or commit graphs. The pack is not compressed, so its size is the
// true size of the work.
func (c *Copy) pack(ctx context.Context, git agentGit, where call, head, start events.SHA, to *os.File) error {
	_, err := to.Seek(0, io.SeekStart) // an earlier try may have been killed
	if err := errors.Join(err, to.Truncate(0)); err != nil {
		return errors.Wrap(err, "collect the agent's objects")
	}
	limited := &limitWriter{to: to, room: maxWork}
	where = c.amongObjects(where, git).feed(string(head) + "\n^" + string(start) + "\n")
	where.stdout = limited
	_, err = c.repo.run(ctx, where, "pack-objects", "--revs", "--local", "--stdout", "--quiet",
		"--window=0", "--threads=1", "--no-reuse-object", "--compression=0", "--no-use-bitmap-index")
	if limited.err != nil {
		return limited.err
	}
	return err
}

// keepOnlyObjects removes from the agent's object folder all that is not a plain object file.
func (g agentGit) keepOnlyObjects() error {
	if !g.hasFolder(".") {
		return nil // Nothing is read from it.
	}
	return walk(g.objects(), "", func(name string, s stamp) (bool, error) {
		folder, file, nested := strings.Cut(name, "/")
		switch ext := filepath.Ext(file); {
		case !nested && s.Mode.IsDir() && (folder == "pack" || folder == "info" || len(folder) == 2):
			return true, nil
		case s.Mode.IsRegular() && nested && (validSHA(events.SHA(folder+file)) || ext == ".pack" || ext == ".idx"):
			return false, nil
		}
		return false, removeAll(filepath.Join(g.objects(), name))
	})
}

// unpack stores a pack's objects under the ids that their contents give them, if they are well
// formed and nothing that they point to is missing.
func (c *Copy) unpack(ctx context.Context, where call, head events.SHA, pack *os.File) (Commit, error) {
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return Commit{}, errors.WithStack(err)
	}
	where.stdin = pack
	_, err := c.repo.run(ctx, where, "unpack-objects", "-q", "--strict")
	var commit Commit
	if err == nil {
		head, err = c.repo.Resolve(ctx, string(head)) // it may be a tag
	}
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
