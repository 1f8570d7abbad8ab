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

// errUnreadable means that the agent's .git names a commit, but lacks it or some object that it needs.
var errUnreadable = errors.New("the commit cannot be read")

// importRef imports the commit that one of the agent's refs points to. If that cannot be read, it returns the commit of
// the last Reset instead.
func (c *Copy) importRef(ctx context.Context, col collection, name string) (Commit, error) {
	if tip := col.agent.resolve(name); tip != "" && tip != col.record.Head {
		commit, err := c.importCommit(ctx, col, tip)
		if !errors.Is(err, errUnreadable) {
			return commit, err
		}
	}
	return c.repo.Commit(ctx, col.record.Head)
}

// importCommit copies one of the agent's commits into the repository, with all the objects that it needs.
func (c *Copy) importCommit(ctx context.Context, col collection, tip events.SHA) (Commit, error) {
	pack, err := c.repo.unlinkedTempFile()
	if err != nil {
		return Commit{}, err
	}
	defer func() { _ = pack.Close() }()
	inv := c.withoutWorkTree(col.hostGit)
	err = retryIfKilled(ctx, func() error { return c.pack(ctx, col.agent, inv, tip, col.record.Head, pack) })
	switch {
	case isInputError(err):
		return Commit{}, mark(err, errUnreadable)
	case err != nil:
		return Commit{}, err
	}
	return c.unpack(ctx, inv, tip, pack)
}

// withoutWorkTree points an invocation that reads only objects away from the copy's files. Git would otherwise look for
// .gitattributes there, and block for ever if that is a FIFO.
func (c *Copy) withoutWorkTree(inv invocation) invocation {
	inv.dir = c.hostDir
	return inv.withEnv("GIT_WORK_TREE=" + c.hostDir)
}

// withAgentObjects makes an invocation read the agent's objects as well as the repository's.
func (c *Copy) withAgentObjects(inv invocation, git agentGit) invocation {
	return inv.withEnv("GIT_OBJECT_DIRECTORY="+git.objects(), "GIT_ALTERNATE_OBJECT_DIRECTORIES="+quote(c.repo.objectDir()))
}

// pack writes a pack of the objects that head needs and the repository lacks. Git sees only the agent's loose objects
// and packs, because keepOnlyObjects has removed its alternates and commit graphs. The pack is not compressed, so its
// size is the true size of the work.
func (c *Copy) pack(ctx context.Context, git agentGit, inv invocation, head, start events.SHA, to *os.File) error {
	_, err := to.Seek(0, io.SeekStart) // an earlier try may have been killed
	if err := errors.Join(err, to.Truncate(0)); err != nil {
		return errors.Wrap(err, "collect the agent's objects")
	}
	limited := &limitWriter{to: to, room: maxWorkBytes}
	inv = c.withAgentObjects(inv, git).withInput(string(head) + "\n^" + string(start) + "\n")
	inv.stdout = limited
	_, err = c.repo.run(ctx, inv, "pack-objects", "--revs", "--local", "--stdout", "--quiet",
		"--window=0", "--threads=1", "--no-reuse-object", "--compression=0", "--no-use-bitmap-index")
	if limited.err != nil {
		return limited.err
	}
	return err
}

// keepOnlyObjects removes everything from the agent's object folder but regular files that are loose objects, packs or
// pack indexes.
func (g agentGit) keepOnlyObjects() error {
	if !g.hasFolder(".") {
		return nil // No ref is read from such a .git, so no object is either.
	}
	return walk(g.objects(), "", func(name string, s fileStat) (bool, error) {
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

// unpack stores a pack's objects in the repository, and returns the commit head. Git computes each id from the content,
// so an object cannot be stored under a false id. It returns ErrBadWork if an object is malformed or refers to a
// missing one.
func (c *Copy) unpack(ctx context.Context, inv invocation, head events.SHA, pack *os.File) (Commit, error) {
	if _, err := pack.Seek(0, io.SeekStart); err != nil {
		return Commit{}, errors.WithStack(err)
	}
	inv.stdin = pack
	_, err := c.repo.run(ctx, inv, "unpack-objects", "-q", "--strict")
	var commit Commit
	if err == nil {
		head, err = c.repo.Resolve(ctx, string(head)) // it may be a tag
	}
	if err == nil {
		commit, err = c.repo.Commit(ctx, head)
	}
	if isInputError(err) || errors.IsAny(err, ErrNotFound, ErrTooLarge) {
		return Commit{}, badWork(errors.Newf("the commits are malformed or incomplete: %v", err))
	}
	return commit, err
}

// A limitWriter fails once more than room bytes are written. It records its error, because the caller otherwise sees
// only git's failure to write.
type limitWriter struct {
	to   io.Writer
	room int64
	err  error
}

func (w *limitWriter) Write(p []byte) (n int, _ error) {
	w.room -= int64(len(p))
	if w.room < 0 {
		w.err = tooMuchWork()
		return 0, fs.ErrClosed
	}
	n, w.err = w.to.Write(p)
	return n, w.err
}
