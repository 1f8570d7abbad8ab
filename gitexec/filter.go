package gitexec

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cockroachdb/errors"

	"landfall/events"
)

// filterTimeout is how long a filter may run. It ends one that is waiting, for example for a passphrase.
const filterTimeout = 30 * time.Second

// CleanOptions say which commits are to go through the user's clean filters.
type CleanOptions struct {
	Base, Head events.SHA
	// Given are the commits that the agent was handed, which have already been through the filters. The first is the
	// one that it started from.
	Given []events.SHA
	// OnlyRequired skips the filters that are not required (see Filter).
	OnlyRequired bool
}

// Cleaned is the result of applying the clean filters to some commits.
type Cleaned struct {
	Head events.SHA
	// LeftOut are the files whose changes were undone, because they could not be stored safely.
	LeftOut []LeftOut
}

// LeftOut is a change that was undone because the file's required filter could not be applied to it.
type LeftOut struct {
	Path, Filter string
	// Failure says why the filter could not run. It is empty if the change was undone because the agent saw the file
	// only in its stored form, such as encrypted.
	Failure string
}

// ApplyCleanFilters rewrites the commits so that the files that they add or change have been through the user's clean
// filters, as `git add` in the operator's checkout would have done. The filters run on the host, so a copy needs
// neither their keys nor any decrypted file. Only filters that the base's attributes name are run, because an agent
// controls the attributes in its own commits.
func (r *Repo) ApplyCleanFilters(ctx context.Context, options CleanOptions) (Cleaned, error) {
	pass, err := r.newFilterPass(ctx, options.Base)
	if err != nil {
		return Cleaned{}, err
	}
	written, ownRules, err := r.writtenBy(ctx, options.Base, options.Head)
	if err != nil || len(pass.allowed)+len(ownRules) == 0 {
		return Cleaned{Head: options.Head}, err
	}
	if pass.filters, err = r.filtersOfWork(ctx, options.Base, ownRules, pathsOf(written)); err != nil {
		return Cleaned{}, err
	}
	if options.OnlyRequired {
		if pass.filters, err = r.newlyRequired(ctx, nil, pass.filters); err != nil {
			return Cleaned{}, err
		}
	}
	return pass.run(ctx, options)
}

// ApplyNewFilters is ApplyCleanFilters for only the files that NewlyFiltered returns.
func (r *Repo) ApplyNewFilters(ctx context.Context, m Move) (Cleaned, error) {
	pass, err := r.newFilterPass(ctx, m.Onto)
	if err == nil {
		pass.filters, err = r.NewlyFiltered(ctx, m)
	}
	if err != nil {
		return Cleaned{}, err
	}
	return pass.run(ctx, CleanOptions{Base: m.Base, Head: m.Head})
}

// A filterPass is one pass of some commits through the clean filters.
type filterPass struct {
	repo *Repo
	// allowed are the filters that may be run.
	allowed []Filter
	// filters holds the filter of each changed path that has one.
	filters map[string]string
	// base is the commit that the work is based on, and start is the commit that the agent started from, if any.
	base, start events.SHA
	// stored holds the blobs that are already the output of a filter.
	stored  map[events.SHA]bool
	cleaned map[Change]Entry
	// timedOut holds the filters that have timed out. They are not run again.
	timedOut map[string]bool
	leftOut  []LeftOut
}

// newFilterPass returns a pass that may run the filters named by the attributes in the commit rules.
func (r *Repo) newFilterPass(ctx context.Context, rules events.SHA) (*filterPass, error) {
	known, err := r.Filters(ctx, rules)
	return &filterPass{repo: r, allowed: known, cleaned: map[Change]Entry{}, timedOut: map[string]bool{}}, err
}

func (pass *filterPass) run(ctx context.Context, options CleanOptions) (_ Cleaned, err error) {
	if len(pass.filters) == 0 {
		return Cleaned{Head: options.Head}, nil
	}
	pass.base = options.Base
	if len(options.Given) > 0 {
		pass.start = options.Given[0]
	}
	if pass.stored, err = pass.repo.storedBlobs(ctx, options, slices.Sorted(maps.Keys(pass.filters))); err != nil {
		return Cleaned{}, err
	}
	head, err := pass.repo.rewrite(ctx, options.Base, options.Head, rewriter{tree: pass.repo.eachWritten(options.Base, pass.file)})
	return Cleaned{Head: head, LeftOut: pass.leftOut}, err
}

func (pass *filterPass) file(ctx context.Context, change Change) (_ string, _ Entry, err error) {
	if pass.filters[change.Path] == "" || !change.New.isFile() || pass.stored[change.New.SHA] {
		return change.Path, change.New, nil
	}
	entry, done := pass.cleaned[change]
	if !done {
		entry, err = pass.clean(ctx, change)
		pass.cleaned[change] = entry
	}
	return change.Path, entry, err
}

// clean returns the entry to store for a changed file. That is the filter's output. If the filter cannot be applied, it
// is the file as it is for an optional filter, and its earlier version for a required one.
func (pass *filterPass) clean(ctx context.Context, change Change) (Entry, error) {
	config, err := pass.repo.settings(ctx)
	if err != nil {
		return Entry{}, err
	}
	filter := config.filter(pass.filters[change.Path])
	fallback := change.Old
	cannot := func(failure string) (Entry, error) {
		if !filter.Required {
			return change.New, ctx.Err() // Git also stores the file unfiltered when an optional filter fails.
		}
		if left := (LeftOut{change.Path, filter.Name, failure}); !slices.Contains(pass.leftOut, left) {
			pass.leftOut = append(pass.leftOut, left)
		}
		return fallback, ctx.Err()
	}
	switch {
	case !slices.Contains(pass.allowed, filter):
		return cannot("the base branch does not use this filter yet, so commit a .gitattributes rule for it there")
	case !filter.Configured:
		return cannot("git's config has no command for it, so set it up in this clone, for example by unlocking the clone")
	}
	content, err := pass.repo.ReadBlob(ctx, change.New.SHA, maxWorkBytes)
	if err != nil {
		return Entry{}, err
	}
	key := "filter." + filter.Name + "."
	if filter.Required && config.get(key+"smudge")+config.get(key+"process") != "" {
		edited, err := pass.editedVersion(ctx, change, content)
		if err != nil {
			return Entry{}, err
		}
		if hidden, err := pass.differsWhenSmudged(ctx, filter, change.Path, edited); err != nil {
			return cannot(err.Error())
		} else if hidden {
			fallback = edited
			return cannot("")
		}
	}
	sha, err := pass.runFilter(ctx, filter.Name, change.Path, content, "hash-object", "-w", "--stdin", "--path="+change.Path)
	if err != nil {
		return cannot(err.Error())
	}
	return Entry{change.New.Mode, events.SHA(strings.TrimSpace(sha))}, nil
}

// editedVersion returns the stored (filtered) version that the agent edited or replaced to make content: the base's, or
// one from an earlier turn that content still contains. It returns the zero Entry if there is none, so the agent may
// rewrite a file of its own from scratch.
func (pass *filterPass) editedVersion(ctx context.Context, change Change, content []byte) (Entry, error) {
	if change.Old.isFile() {
		if filters, err := pass.repo.filtersAt(ctx, pass.base, []string{change.Path}); err != nil || filters[change.Path] != "" {
			return change.Old, err
		}
	}
	earlier, err := pass.repo.entryAt(ctx, pass.start, change.Path)
	if err != nil || !earlier.isFile() || !pass.stored[earlier.SHA] {
		return Entry{}, err
	}
	stored, err := pass.repo.ReadBlob(ctx, earlier.SHA, maxWorkBytes)
	if err != nil || len(stored) == 0 || !bytes.Contains(content, stored) {
		return Entry{}, err
	}
	return earlier, nil
}

// differsWhenSmudged reports whether the smudge filter changes a stored file, other than in its line ends. If so, the
// agent saw different content in its copy than the operator sees in the checkout.
func (pass *filterPass) differsWhenSmudged(ctx context.Context, filter Filter, name string, entry Entry) (bool, error) {
	if !entry.isFile() {
		return false, nil
	}
	stored, err := pass.repo.ReadBlob(ctx, entry.SHA, maxWorkBytes)
	if err != nil {
		return false, err
	}
	shown, err := pass.runFilter(ctx, filter.Name, name, nil, "cat-file", "--filters", "--path="+name, string(entry.SHA))
	return withoutCR(shown) != withoutCR(string(stored)), err
}

func withoutCR(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func (pass *filterPass) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (out string, err error) {
	if !pass.timedOut[filter] {
		limited, cancel := context.WithTimeout(ctx, filterTimeout)
		defer cancel()
		out, err = pass.repo.runFilter(limited, filter, name, input, args...)
		pass.timedOut[filter] = errors.Is(err, context.DeadlineExceeded)
	}
	if pass.timedOut[filter] {
		return "", errors.Newf("it did not end within %s", filterTimeout)
	}
	return out, err
}

// runFilter runs a git command with the filter applied to one path. It runs in the operator's checkout, where the
// filter finds its keys and scripts. That checkout may be on a branch with other attributes, so runFilter adds a rule
// for the path, and checks that the rule takes effect.
func (r *Repo) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (string, error) {
	dir, err := r.takeScratch()
	if err != nil {
		return "", err
	}
	defer r.putScratch(dir)
	if err := syncDir(dir, map[string]string{"attributes": attributeLine(name, "filter="+filter)}); err != nil {
		return "", err
	}
	inv := r.inCheckout().withEnv(fmt.Sprintf("GIT_CONFIG_PARAMETERS=%s %s",
		shellQuote("core.attributesFile="+dir+"/attributes"), shellQuote("filter."+filter+".required=true")))
	inForce, err := r.checkAttribute(ctx, inv, "filter", []string{name})
	if err == nil && inForce[name] != filter {
		err = errors.Newf("the attributes in %s do not give the file that filter", r.Root)
	}
	if err != nil {
		return "", err
	}
	inv.stdin = bytes.NewReader(input)
	return r.run(ctx, inv, args...)
}
