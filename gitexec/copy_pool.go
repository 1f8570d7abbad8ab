package gitexec

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
)

// PoolOptions say what a copy holds in addition to its tree. Globs are relative to the top of the checkout.
type PoolOptions struct {
	// Keep has globs of the folders that survive a Reset. A name without a slash also keeps nested folders of that
	// name, if git ignores them.
	Keep []string
	// CopyIn has globs of the files and folders that each Reset copies in from the operator's checkout.
	CopyIn []string
	// OnCopyIn, if set, is called with those files when the pool opens, and again before each Reset copies them.
	OnCopyIn func(paths []string)
	// Temp is the folder for the copies' temporary folders. By default each is beside its working tree.
	Temp string
}

// A Pool lends working copies. Only one process at a time may use its folder.
type Pool struct {
	repo    *Repo
	root    string
	options PoolOptions
	shared  sharedRefsCache

	// making has room for the copies that Lend may write at once, and returned tells it that one may have become idle.
	making, returned chan struct{}
	// writeTime is how long the last new copy took to write, in nanoseconds.
	writeTime atomic.Int64

	mu   sync.Mutex
	all  []*Copy
	idle []*Copy
	last int
}

// OpenPool opens the pool in the folder root. Copies that an earlier process left there are reused.
func (r *Repo) OpenPool(root string, options PoolOptions) (*Pool, error) {
	keep, keepErr := cleanGlobs(options.Keep)
	copyIn, copyErr := cleanGlobs(options.CopyIn)
	root, err := filepath.Abs(root)
	if err := errors.Join(keepErr, copyErr, err); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return nil, errors.Wrap(err, "make the folder for working copies")
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, errors.WithStack(err)
	}
	options.Keep, options.CopyIn = keep, copyIn
	if options.OnCopyIn == nil {
		options.OnCopyIn = func([]string) {}
	}
	copied, err := r.findFiles(copyIn)
	if err != nil {
		return nil, err
	}
	options.OnCopyIn(copied)
	pool := &Pool{repo: r, root: root, options: options, making: make(chan struct{}, runtime.NumCPU()), returned: make(chan struct{}, 1)}
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name()); err == nil && number > 0 {
			pool.last = max(pool.last, number)
			pool.idle = append(pool.idle, pool.add(entry.Name()))
		}
	}
	return pool, nil
}

func cleanGlobs(globs []string) ([]string, error) {
	var cleaned []string
	for _, glob := range globs {
		clean := cleanPath(glob)
		if !filepath.IsLocal(glob) || !doublestar.ValidatePattern(clean) || !validName(strings.Split(clean, "/")[0]) {
			return nil, errors.WithHint(errors.Newf("%q is not a path or glob inside the checkout", glob),
				"write it from the top of the checkout, like node_modules or config/*.env")
		}
		cleaned = append(cleaned, clean)
	}
	return cleaned, nil
}

func (p *Pool) add(name string) *Copy {
	home := filepath.Join(p.root, name)
	c := &Copy{
		Dir: filepath.Join(home, "work"), Temp: filepath.Join(home, "tmp"), NotesDir: filepath.Join(home, "private"),
		repo: p.repo, options: p.options, sharedRefs: &p.shared, home: home, hostDir: filepath.Join(home, "host"),
	}
	if p.options.Temp != "" {
		c.Temp = filepath.Join(p.options.Temp, name)
	}
	p.all = append(p.all, c)
	return c
}

// Get lends the copy that was returned last, which must be Reset before use. If none is idle, it creates one.
func (p *Pool) Get(ctx context.Context) (*Copy, error) {
	if err := ctx.Err(); err != nil {
		return nil, errors.WithStack(err)
	}
	c := p.take(Commit{}, true)
	if err := c.makeFolders(); err != nil {
		p.Put(c)
		return nil, err
	}
	return c, nil
}

// Lend lends a copy that holds a checkout. It prefers the idle copy whose last commit is closest. If none is idle, it waits
// for one as long as the last new copy took to write, and then for its turn to write one, which one caller for each CPU
// may do at a time. So on a large tree no more are made than pay.
func (p *Pool) Lend(ctx context.Context, to Checkout) (*Copy, error) {
	goal, _ := p.repo.Commit(ctx, to.Head) // if the commit cannot be read, the Reset reports it
	c := p.take(goal, false)
	waited := time.After(time.Duration(p.writeTime.Load()))
	var making chan struct{}
	for c == nil {
		select {
		case <-ctx.Done():
			return nil, errors.WithStack(ctx.Err())
		case <-p.returned:
			c = p.take(goal, false)
		case <-waited:
			making = p.making
		case making <- struct{}{}:
			defer func() { <-p.making }()
			c = p.take(goal, true)
		}
	}
	isNew, began := !isDir(c.Dir), time.Now()
	if err := c.Reset(ctx, to); err != nil {
		p.Put(c)
		return nil, err
	}
	if isNew {
		p.writeTime.Store(int64(time.Since(began)))
	}
	return c, nil
}

// take returns the idle copy that is closest to a commit. If there is none it returns nil, or creates one.
func (p *Pool) take(goal Commit, create bool) *Copy {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		if !create {
			return nil
		}
		p.last++
		return p.add(strconv.Itoa(p.last))
	}
	best, closeness := 0, 0
	for i, c := range p.idle {
		near := 0
		if c.head == goal.SHA {
			near = 2
		} else if c.parent == goal.SHA || c.head == goal.firstParent() || c.parent == goal.firstParent() {
			near = 1
		}
		if goal.SHA == "" || near >= closeness {
			best, closeness = i, near
		}
	}
	c := p.idle[best]
	p.idle = slices.Delete(p.idle, best, best+1)
	return c
}

// Put returns a copy to the pool.
func (p *Pool) Put(c *Copy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.idle, c) {
		p.idle = append(p.idle, c)
	}
	select {
	case p.returned <- struct{}{}:
	default:
	}
}

// All returns every copy, lent or not.
func (p *Pool) All() []*Copy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.all)
}

// DeleteIdle deletes the copies that are not lent, except those for which spare is true. It returns how many it
// deleted, and their size.
func (p *Pool) DeleteIdle(spare func(*Copy) bool) (count int, bytes int64, err error) {
	p.mu.Lock()
	deleted := slices.DeleteFunc(slices.Clone(p.idle), spare)
	gone := func(c *Copy) bool { return slices.Contains(deleted, c) }
	p.idle, p.all = slices.DeleteFunc(p.idle, gone), slices.DeleteFunc(p.all, gone)
	p.mu.Unlock()
	for _, c := range deleted {
		// Delete the notes and the host's records first, so that a kill cannot leave records that describe a
		// half-deleted copy.
		for _, folder := range []string{c.NotesDir, c.hostDir, c.home} {
			size, removeErr := RemoveAll(folder)
			bytes, err = bytes+size, errors.CombineErrors(err, removeErr)
		}
	}
	return len(deleted), bytes, err
}
