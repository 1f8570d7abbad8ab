package gitexec

import (
	"context"
	"io/fs"
	"maps"
	"path/filepath"
	"strings"
	"sync"

	"landfall/events"
)

const remotesPrefix = "refs/remotes/"

// sharedRefs are the refs that every clone has, and so every copy: the tags and the remotes' branches.
type sharedRefs struct {
	// packed holds the plain ones in the format of packed-refs, and values holds them by name.
	packed string
	values map[Ref]events.SHA
	// symbolic holds the target of each one like refs/remotes/origin/HEAD.
	symbolic map[Ref]Ref
}

// A sharedRefsCache lists a repository's shared refs again only when a file that stores them has changed.
type sharedRefsCache struct {
	mu    sync.Mutex
	files map[string]stamp
	refs  *sharedRefs
}

func (c *sharedRefsCache) get(ctx context.Context, r *Repo) (*sharedRefs, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files := map[string]stamp{}
	for _, name := range []string{"packed-refs", "refs/tags", "refs/remotes", "reftable/tables.list"} {
		_ = filepath.WalkDir(filepath.Join(r.CommonDir, name), func(path string, _ fs.DirEntry, _ error) error {
			files[path] = stampAt(path)
			return nil
		})
	}
	if c.refs != nil && maps.Equal(files, c.files) {
		return c.refs, nil
	}
	out, err := r.git(ctx, "for-each-ref", "--format=%(objectname) %(refname) %(symref)", "--", "refs/tags/", remotesPrefix)
	if err != nil {
		return nil, err
	}
	refs := &sharedRefs{values: map[Ref]events.SHA{}, symbolic: map[Ref]Ref{}}
	var packed strings.Builder
	for _, line := range lines(out) {
		switch fields := strings.Split(line, " "); {
		case len(fields) != 3 || !Ref(fields[1]).valid():
		case fields[2] != "":
			refs.symbolic[Ref(fields[1])] = Ref(fields[2])
		default:
			refs.values[Ref(fields[1])] = events.SHA(fields[0])
			packed.WriteString(fields[0] + " " + fields[1] + "\n")
		}
	}
	refs.packed = packed.String()
	c.files, c.refs = files, refs
	return refs, nil
}

// RemoteBranch returns the ref of a remote-tracking branch.
func RemoteBranch(remote, name string) Ref { return Ref(remotesPrefix + remote + "/" + name) }
