package gitexec

import (
	"context"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"landfall/events"
)

// A Link is a symbolic link in a checkout, followed to its end. All its paths are relative to the top.
type Link struct {
	Path string
	// Target need not exist. It is "." for the top, and "" if the link leads out of the checkouts, or in a circle.
	Target string
	// Via are the links and folders on the way there.
	Via []string
}

const (
	// maxLinkHops is the longest chain of links that Linux follows.
	maxLinkHops = 40
	// maxLinkTarget is the most that a link can hold.
	maxLinkTarget = 4096
)

// Links returns the symbolic links of a commit, and those that lie untracked at the top of a checkout.
func (r *Repo) Links(ctx context.Context, commit events.SHA) ([]Link, error) {
	top, err := r.topFolder(ctx, commit)
	if err != nil {
		return nil, err
	}
	var names []string
	var blobs []events.SHA
	top.eachLink("", func(name string, blob events.SHA) { names, blobs = append(names, name), append(blobs, blob) })
	view := r.CheckoutView()
	view.links = map[string]string{}
	if err := r.ReadBlobs(ctx, blobs, maxLinkTarget, func(i int, data []byte, _ bool) { view.links[names[i]] = string(data) }); err != nil {
		return nil, err
	}
	for _, root := range view.roots {
		entries, _ := os.ReadDir(root)
		for _, entry := range entries {
			if name := entry.Name(); entry.Type() == os.ModeSymlink && top.hasRoomFor(name) && view.links[name] == "" {
				view.links[name], _ = os.Readlink(filepath.Join(root, name))
				names = append(names, name)
			}
		}
	}
	links := make([]Link, len(names))
	for i, name := range names {
		_, links[i] = view.follow(filepath.Join(r.Root, name))
		links[i].Path = name
	}
	return links, nil
}

func (f *folder) eachLink(prefix string, see func(name string, blob events.SHA)) {
	for i, entry := range f.entries {
		if entry.Mode == ModeSymlink {
			see(prefix+entry.name, entry.SHA)
		} else if f.subs[i] != nil {
			f.subs[i].eachLink(prefix+entry.name+"/", see)
		}
	}
}

// A CheckoutView tells which paths of the machine lead into one of the operator's checkouts.
type CheckoutView struct {
	roots []string          // the longest first, since one may lie in another
	links map[string]string // if set, these stand in for the links that the checkouts have on disk
}

// CheckoutView returns a view of the operator's checkouts as they are on disk.
func (r *Repo) CheckoutView() CheckoutView {
	roots := []string{r.Root}
	for _, root := range r.Worktrees() {
		if real, err := filepath.EvalSymlinks(root); err == nil {
			roots = appendOnce(roots, real)
		}
	}
	slices.SortStableFunc(roots, func(a, b string) int { return len(b) - len(a) })
	return CheckoutView{roots: roots}
}

// inside returns a real path as a tree would name it, or "" if no tree can hold it.
func (v CheckoutView) inside(real string) string {
	for _, root := range v.roots {
		if rest, ok := strings.CutPrefix(real+"/", root+"/"); ok && !strings.HasPrefix(rest, ".git/") {
			return path.Clean(rest)
		}
	}
	return ""
}

// follow resolves an absolute path as the kernel does, but goes on past names that do not exist.
func (v CheckoutView) follow(name string) (real string, way Link) {
	real = "/"
	for rest, hops := strings.Split(name, "/"), 0; len(rest) > 0; {
		next := path.Join(real, rest[0])
		rest = rest[1:]
		within := v.inside(next)
		target := v.links[within]
		if v.links == nil || within == "" {
			target, _ = os.Readlink(next)
		}
		if within != "" && within != "." && (target != "" || len(rest) > 0) {
			way.Via = appendOnce(way.Via, within)
		}
		if target == "" {
			real = next
			continue
		}
		if hops++; hops > maxLinkHops {
			return "", way
		}
		if rest = append(strings.Split(target, "/"), rest...); path.IsAbs(target) {
			real = "/"
		}
	}
	way.Target = v.inside(real)
	return real, way
}

// Follow returns the ways by which a path leads into the checkouts. It is absolute, or starts with ~, or is relative to the top of each.
func (v CheckoutView) Follow(name string) (ways []Link) {
	for _, start := range v.spellings(name) {
		if _, way := v.follow(start); way.Target != "" || len(way.Via) > 0 {
			ways = append(ways, way)
		}
	}
	return ways
}

func (v CheckoutView) spellings(name string) (paths []string) {
	if name = expandPath(name); path.IsAbs(name) {
		return []string{name}
	}
	for _, root := range v.roots {
		paths = append(paths, root+"/"+name)
	}
	return paths
}
