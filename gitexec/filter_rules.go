package gitexec

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"landfall/events"
)

// lfsFilter is the name of Git LFS's filter, which is the only filter that runs in a copy.
const lfsFilter = "lfs"

// encrypting matches the usual names of filters that encrypt. Such a filter counts as required even if git's config
// does not say so or does not define it, as in a locked git-crypt clone.
var encrypting = regexp.MustCompile(`(?i)crypt|sops|secret|vault|strongbox|gpg|seal`)

// A Filter is a clean/smudge filter that a repository's attributes name.
type Filter struct {
	Name string
	// Configured is set if git's config has a command for the filter. Required is set if no file may be stored without
	// passing through it.
	Configured, Required bool
}

func (s settings) filter(name string) Filter {
	key := "filter." + name + "."
	return Filter{
		Name: name, Configured: s.get(key+"clean")+s.get(key+"process") != "",
		Required: slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(s.get(key+"required"))) || encrypting.MatchString(name),
	}
}

// filtersOff returns config for a copy that disables every filter but LFS. Otherwise git there would run the filters of
// the user's global config: the agent would see decrypted files, and the host would filter the agent's files a second
// time.
func (s settings) filtersOff() (off settings) {
	for _, entry := range s.only("filter.") {
		if !strings.HasPrefix(entry.key, "filter."+lfsFilter+".") {
			off = append(off, setting{entry.key, ""}) // an empty value means no command, and false
		}
	}
	return off
}

var filterAttribute = regexp.MustCompile(`(?m)^[ \t]*[^#\s].*[ \t]filter=(\S+)`)

// Filters returns the filters, other than that of LFS, that the attributes of a commit name.
func (r *Repo) Filters(ctx context.Context, commit events.SHA) (filters []Filter, _ error) {
	config, err := r.settings(ctx)
	if err != nil {
		return nil, err
	}
	top, err := r.loadTreeOf(ctx, commit)
	if err != nil {
		return nil, err
	}
	files, err := r.attributesFor(ctx, top.sha, top.attributePaths(""))
	names := map[string]bool{}
	for _, content := range files {
		for _, match := range filterAttribute.FindAllStringSubmatch(content, -1) {
			names[match[1]] = true
		}
	}
	delete(names, lfsFilter)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		filters = append(filters, config.filter(name))
	}
	return filters, err
}

// attributePaths returns the path of .gitattributes in each folder that has such a file in it or below it.
func (f *treeNode) attributePaths(prefix string) (names []string) {
	if f == nil || f.attributes == "" {
		return nil
	}
	names = []string{prefix + attributesFile}
	for i, entry := range f.entries {
		names = append(names, f.subs[i].attributePaths(prefix+entry.name+"/")...)
	}
	return names
}

func changesAttributes(c Change) bool { return path.Base(c.Path) == attributesFile }

// writtenBy returns every version of a file that the commits from base to head write. ownRules are those of the commits
// that change a .gitattributes file.
func (r *Repo) writtenBy(ctx context.Context, base, head events.SHA) (written []Change, ownRules []events.SHA, _ error) {
	commits, err := r.Commits(ctx, base, head)
	seen := map[Change]bool{}
	for _, commit := range commits {
		fork, err := r.forkPoint(ctx, base, commit)
		if err != nil {
			return nil, nil, err
		}
		changes, err := r.Changes(ctx, fork, commit)
		if err != nil {
			return nil, nil, err
		}
		changes = slices.DeleteFunc(changes, func(c Change) bool { return seen[c] })
		for _, change := range changes {
			seen[change] = true
		}
		written = append(written, changes...)
		if slices.ContainsFunc(changes, changesAttributes) {
			ownRules = append(ownRules, commit)
		}
	}
	return written, ownRules, err
}

// filtersOfWork returns the filter of each path under the attributes of base and of the commits ownRules. A rule of the
// base applies even if a commit removes it, and a rule that any commit adds applies to all the commits.
func (r *Repo) filtersOfWork(ctx context.Context, base events.SHA, ownRules []events.SHA, names []string) (map[string]string, error) {
	all := map[string]string{}
	for _, commit := range append(slices.Clip(ownRules), base) {
		filters, err := r.filtersAt(ctx, commit, names)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, filters)
	}
	return all, nil
}

// filtersAt returns the filter that a commit's attributes give each of the paths, other than that of LFS.
func (r *Repo) filtersAt(ctx context.Context, commit events.SHA, names []string) (map[string]string, error) {
	rules, err := r.attributesFor(ctx, commit, names)
	if err != nil {
		return nil, err
	}
	filters, err := r.attribute(ctx, rules, "filter", names)
	maps.DeleteFunc(filters, func(_, name string) bool { return name == lfsFilter || name == "set" || name == "unset" })
	return filters, err
}

// A Move describes the commits from Base to Head, which are about to be moved on to Onto.
type Move struct {
	Base, Head, Onto events.SHA
	// Unfiltered is set if the commits have never been through ApplyCleanFilters.
	Unfiltered bool
}

// NewlyFiltered returns the files that the work writes, that a required filter covers at m.Onto, and that have not been
// through that filter. It maps each path to the filter's name.
func (r *Repo) NewlyFiltered(ctx context.Context, m Move) (map[string]string, error) {
	if moved, err := r.Changes(ctx, m.Base, m.Onto); err != nil || !m.Unfiltered && !slices.ContainsFunc(moved, changesAttributes) {
		return nil, err
	}
	written, ownRules, err := r.writtenBy(ctx, m.Base, m.Head)
	if err != nil {
		return nil, err
	}
	names := pathsOf(written)
	now, err := r.filtersOfWork(ctx, m.Onto, ownRules, names)
	var before map[string]string
	if err == nil && !m.Unfiltered {
		before, err = r.filtersOfWork(ctx, m.Base, ownRules, names)
	}
	if err != nil {
		return nil, err
	}
	return r.newlyRequired(ctx, before, now)
}

// UnfilteredByRevert returns the files that reverting a landing would restore in unfiltered form, because they were
// stored before a required filter covered them.
func (r *Repo) UnfilteredByRevert(ctx context.Context, landing, onto events.SHA) ([]string, error) {
	commit, err := r.Commit(ctx, landing)
	if err != nil {
		return nil, err
	}
	changes, err := r.Changes(ctx, landing, commit.firstParent())
	names := pathsOf(slices.DeleteFunc(changes, func(c Change) bool { return !c.New.isFile() }))
	before, beforeErr := r.filtersAt(ctx, commit.firstParent(), names)
	now, nowErr := r.filtersAt(ctx, onto, names)
	if err := cmp.Or(err, beforeErr, nowErr); err != nil {
		return nil, err
	}
	exposed, err := r.newlyRequired(ctx, before, now)
	return slices.Sorted(maps.Keys(exposed)), err
}

// newlyRequired reduces now to the paths that had no filter before and have a required one now.
func (r *Repo) newlyRequired(ctx context.Context, before, now map[string]string) (map[string]string, error) {
	config, err := r.settings(ctx)
	maps.DeleteFunc(now, func(path, name string) bool { return before[path] != "" || !config.filter(name).Required })
	return now, err
}
