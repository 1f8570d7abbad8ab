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

// A Link is a symbolic link in a checkout, resolved to its final target. All its paths are relative to the top of the
// checkout.
type Link struct {
	Path string
	// Target need not exist. It is "." for the top of the checkout, and "" if the link leads out of the checkouts or
	// forms a loop.
	Target string
	// Via are the links and folders in the checkout that the resolution passes through.
	Via []string
}

const (
	// maxLinkHops is the longest chain of links that Linux follows.
	maxLinkHops = 40
	// maxLinkTarget is the length of the longest target that a link can have.
	maxLinkTarget = 4096
)

// Links returns the symbolic links in a commit, and the untracked ones in the top folder of each checkout.
func (r *Repo) Links(ctx context.Context, commit events.SHA) ([]Link, error) {
	top, err := r.loadTreeOf(ctx, commit)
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

func (f *treeNode) eachLink(prefix string, see func(name string, blob events.SHA)) {
	for i, entry := range f.entries {
		if entry.Mode == ModeSymlink {
			see(prefix+entry.name, entry.SHA)
		} else if f.subs[i] != nil {
			f.subs[i].eachLink(prefix+entry.name+"/", see)
		}
	}
}

// A CheckoutView resolves paths on this machine, to tell which of them lead into one of the operator's checkouts.
type CheckoutView struct {
	roots []string          // the longest first, since one checkout may be inside another
	links map[string]string // if set, used instead of the links that the checkouts have on disk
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

// inside returns a resolved path relative to the top of its checkout, or "" if it is outside the checkouts or inside
// .git.
func (v CheckoutView) inside(real string) string {
	for _, root := range v.roots {
		if rest, ok := strings.CutPrefix(real+"/", root+"/"); ok && !strings.HasPrefix(rest, ".git/") {
			return path.Clean(rest)
		}
	}
	return ""
}

// follow resolves an absolute path as the kernel does, but continues past names that do not exist.
func (v CheckoutView) follow(name string) (real string, link Link) {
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
			link.Via = appendOnce(link.Via, within)
		}
		if target == "" {
			real = next
			continue
		}
		hops++
		if hops > maxLinkHops {
			return "", link
		}
		rest = append(strings.Split(target, "/"), rest...)
		if path.IsAbs(target) {
			real = "/"
		}
	}
	link.Target = v.inside(real)
	return real, link
}

// Follow resolves a path, and returns each resolution that ends in or passes through a checkout. The path is absolute,
// or starts with ~, or is relative, in which case it is tried from the top of each checkout.
func (v CheckoutView) Follow(name string) (links []Link) {
	for _, start := range v.absolutePaths(name) {
		if _, link := v.follow(start); link.Target != "" || len(link.Via) > 0 {
			links = append(links, link)
		}
	}
	return links
}

func (v CheckoutView) absolutePaths(name string) (paths []string) {
	name = expandPath(name)
	if path.IsAbs(name) {
		return []string{name}
	}
	for _, root := range v.roots {
		paths = append(paths, root+"/"+name)
	}
	return paths
}
