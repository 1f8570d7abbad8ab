package gitexec

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/cockroachdb/errors"
)

// PoolOptions say what a copy holds besides its tree. Both are globs from the top of the checkout.
type PoolOptions struct {
	// Keep names folders that survive a Reset. A bare name also keeps ignored folders of that name
	// further down.
	Keep []string
	// CopyIn names files and folders that each Reset takes from the operator's checkout.
	CopyIn []string
}

// A Pool lends working copies. Only one process at a time may use its folder.
type Pool struct {
	repo    *Repo
	root    string
	options PoolOptions

	mu   sync.Mutex
	all  []*Copy
	idle []*Copy
	last int
}

// Pool opens the pool in the folder root, and adopts the copies that are there.
func (r *Repo) Pool(root string, options PoolOptions) (*Pool, error) {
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
	pool := &Pool{repo: r, root: root, options: PoolOptions{keep, copyIn}}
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
		Dir: filepath.Join(home, "work"), Temp: filepath.Join(home, "tmp"), Private: filepath.Join(home, "private"),
		repo: p.repo, options: p.options, home: home, hostDir: filepath.Join(home, "host"),
	}
	p.all = append(p.all, c)
	return c
}

// Get lends the copy that was returned last, whose files are likely the closest, or a new one.
// Reset it before use.
func (p *Pool) Get(ctx context.Context) (*Copy, error) {
	if err := ctx.Err(); err != nil {
		return nil, errors.WithStack(err)
	}
	c := p.take()
	if err := c.makeFolders(); err != nil {
		p.Put(c)
		return nil, err
	}
	return c, nil
}

func (p *Pool) take() *Copy {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return p.addNew()
	}
	c := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return c
}

func (p *Pool) addNew() *Copy {
	p.last++
	return p.add(strconv.Itoa(p.last))
}

// Put takes a copy back.
func (p *Pool) Put(c *Copy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !slices.Contains(p.idle, c) {
		p.idle = append(p.idle, c)
	}
}

// All returns every copy, lent or not.
func (p *Pool) All() []*Copy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.all)
}

// Warm adds copies of a commit until the pool has n. It leaves existing copies alone, since they may
// hold work that is yet to be saved.
func (p *Pool) Warm(ctx context.Context, n int, at SHA) error {
	for {
		p.mu.Lock()
		if len(p.all) >= n {
			p.mu.Unlock()
			return nil
		}
		c := p.addNew()
		p.mu.Unlock()
		err := c.Reset(ctx, Checkout{Head: at})
		p.mu.Lock()
		p.idle = slices.Insert(p.idle, 0, c) // behind the copies that are already set up
		p.mu.Unlock()
		if err != nil {
			return err
		}
	}
}
