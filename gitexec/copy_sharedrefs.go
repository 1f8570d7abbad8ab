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

// sharedRefs are the refs that every copy starts with, as a clone would: the tags and the remote-tracking branches.
type sharedRefs struct {
	// packed has the refs that are not symbolic in the format of packed-refs, and values has the same refs by name.
	packed string
	values map[Ref]events.SHA
	// symbolic has the target of each symbolic ref, such as refs/remotes/origin/HEAD.
	symbolic map[Ref]Ref
}

// A sharedRefsCache caches a repository's sharedRefs until a file that stores them changes.
type sharedRefsCache struct {
	mu    sync.Mutex
	files map[string]fileStat
	refs  *sharedRefs
}

func (c *sharedRefsCache) get(ctx context.Context, r *Repo) (*sharedRefs, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	files := map[string]fileStat{}
	for _, name := range []string{"packed-refs", "refs/tags", "refs/remotes", "reftable/tables.list"} {
		_ = filepath.WalkDir(filepath.Join(r.CommonDir, name), func(path string, _ fs.DirEntry, _ error) error {
			files[path] = lstat(path)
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
