package gitexec

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"landfall/events"
)

// maxRefFile is how much is read of any one file in an agent's .git.
const maxRefFile = 16 << 20

// An agentGit reads the refs and reflogs in an agent's .git as plain data, without running git on it. It follows no
// symlink and opens only regular files.
type agentGit struct {
	dir    string
	packed map[Ref]events.SHA
}

// agentGit returns a reader of the .git in a folder of the copy, which is "" or "name/". The folder's path must not
// pass through a symlink.
func (c *Copy) agentGit(folder string) agentGit {
	g := agentGit{dir: c.path(folder + ".git"), packed: map[Ref]events.SHA{}}
	for _, line := range lines(g.read("packed-refs")) {
		if sha, name, _ := strings.Cut(line, " "); validSHA(events.SHA(sha)) {
			g.packed[Ref(name)] = events.SHA(sha)
		}
	}
	return g
}

func (g agentGit) objects() string { return filepath.Join(g.dir, "objects") }

// hasFolder reports whether name, and each folder above it, is a real folder.
func (g agentGit) hasFolder(name string) bool {
	return (name == "." || g.hasFolder(path.Dir(name))) && isDir(filepath.Join(g.dir, name))
}

// read returns the trimmed content of a regular file, and "" for anything else.
func (g agentGit) read(name string) string {
	if !g.hasFolder(path.Dir(name)) {
		return ""
	}
	return strings.TrimSpace(readRegular(filepath.Join(g.dir, name), maxRefFile))
}

// list returns the entries of a folder, as paths relative to the .git.
func (g agentGit) list(folder string) (names []string) {
	if !g.hasFolder(folder) {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(g.dir, folder))
	for _, entry := range entries {
		names = append(names, path.Join(folder, entry.Name()))
	}
	return names
}

// resolve returns the object that a ref, or a file like HEAD, leads to. It returns "" if there is none.
func (g agentGit) resolve(name string) events.SHA {
	const maxSymbolicRefs = 5
	for range maxSymbolicRefs {
		value := g.read(name)
		target, symbolic := strings.CutPrefix(value, "ref: ")
		switch first, _, _ := strings.Cut(value, "\n"); {
		case value == "":
			return g.packed[Ref(name)]
		case validSHA(events.SHA(first)):
			return events.SHA(first)
		case !symbolic || !Ref(target).valid():
			return ""
		}
		name = target
	}
	return ""
}

// refs returns the name of every ref, in order.
func (g agentGit) refs() (refs []Ref) {
	for queue := g.list("refs"); len(queue) > 0; queue = queue[1:] {
		if inside := g.list(queue[0]); len(inside) > 0 {
			queue = append(queue, inside...)
		} else {
			refs = append(refs, Ref(queue[0]))
		}
	}
	for ref := range g.packed {
		refs = append(refs, ref)
	}
	slices.Sort(refs)
	return slices.DeleteFunc(slices.Compact(refs), func(ref Ref) bool { return !ref.valid() })
}

type reflogEntry struct {
	from, to events.SHA
	message  string
}

// reflog returns the entries of a file like logs/HEAD, newest first.
func (g agentGit) reflog(name string) (entries []reflogEntry) {
	for _, line := range slices.Backward(lines(g.read(name))) {
		header, message, _ := strings.Cut(line, "\t")
		if fields := strings.Fields(header); len(fields) > 2 {
			entries = append(entries, reflogEntry{events.SHA(fields[0]), events.SHA(fields[1]), message})
		}
	}
	return entries
}

// has reports whether there is a file or a folder of that name.
func (g agentGit) has(name string) bool {
	return g.hasFolder(path.Dir(name)) && exists(filepath.Join(g.dir, name))
}
