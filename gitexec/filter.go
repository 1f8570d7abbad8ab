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

// filterTimeout ends a filter that waits, as for a passphrase.
const filterTimeout = 30 * time.Second

// CleanOptions say which commits are to go through the user's clean filters.
type CleanOptions struct {
	Base, Head events.SHA
	// Given are the commits that the agent was handed, which have been through Clean. The first is the one that it started from.
	Given []events.SHA
	// OnlyRequired skips the filters that git could do without.
	OnlyRequired bool
}

// Cleaned is the result of Clean.
type Cleaned struct {
	Head events.SHA
	// LeftOut are the files that are as in the base again, because they could not be stored safely.
	LeftOut []LeftOut
}

// LeftOut is a change to a file that a required filter covers.
type LeftOut struct {
	Path, Filter string
	// Failure says why the filter could not run. It is empty if the file is one whose content the agent could not read.
	Failure string
}

// ApplyCleanFilters puts the files that commits add or change through the user's clean filters, as `git add` in the checkout
// would have. The filters run on the host, so a copy needs neither their keys nor any file that they have decrypted.
// Only a filter that the base's attributes name is run, since the commits' own attributes are an agent's.
func (r *Repo) ApplyCleanFilters(ctx context.Context, options CleanOptions) (Cleaned, error) {
	w, err := r.newCleaning(ctx, options.Base)
	if err != nil {
		return Cleaned{}, err
	}
	written, ownRules, err := r.writtenBy(ctx, options.Base, options.Head)
	if err != nil || len(w.known)+len(ownRules) == 0 {
		return Cleaned{Head: options.Head}, err
	}
	if w.filters, err = r.filtersOfWork(ctx, options.Base, ownRules, pathsOf(written)); err != nil {
		return Cleaned{}, err
	}
	if options.OnlyRequired {
		if w.filters, err = r.newlyRequired(ctx, nil, w.filters); err != nil {
			return Cleaned{}, err
		}
	}
	return w.run(ctx, options)
}

// ApplyNewFilters is Clean for the files that NewlyFiltered returns.
func (r *Repo) ApplyNewFilters(ctx context.Context, m Move) (Cleaned, error) {
	w, err := r.newCleaning(ctx, m.Onto)
	if err == nil {
		w.filters, err = r.NewlyFiltered(ctx, m)
	}
	if err != nil {
		return Cleaned{}, err
	}
	return w.run(ctx, CleanOptions{Base: m.Base, Head: m.Head})
}

// A cleaning is one pass of commits through the filters.
type cleaning struct {
	repo *Repo
	// known are the filters that may be run.
	known []Filter
	// filters holds the filter of each changed path that has one.
	filters map[string]string
	// base is what the work stands on, and start the commit that the agent started from, if there is one.
	base, start events.SHA
	// stored holds the blobs that are a filter's output already.
	stored  map[events.SHA]bool
	cleaned map[Change]Entry
	// hung holds the filters that have timed out, which are not waited for again.
	hung    map[string]bool
	leftOut []LeftOut
}

// newCleaning returns one that may run the filters which a commit's attributes name.
func (r *Repo) newCleaning(ctx context.Context, rules events.SHA) (*cleaning, error) {
	known, err := r.Filters(ctx, rules)
	return &cleaning{repo: r, known: known, cleaned: map[Change]Entry{}, hung: map[string]bool{}}, err
}

func (w *cleaning) run(ctx context.Context, options CleanOptions) (_ Cleaned, err error) {
	if len(w.filters) == 0 {
		return Cleaned{Head: options.Head}, nil
	}
	if w.base = options.Base; len(options.Given) > 0 {
		w.start = options.Given[0]
	}
	if w.stored, err = w.repo.storedBlobs(ctx, options, slices.Sorted(maps.Keys(w.filters))); err != nil {
		return Cleaned{}, err
	}
	head, err := w.repo.rewrite(ctx, options.Base, options.Head, rewriter{tree: w.repo.eachWritten(options.Base, w.file)})
	return Cleaned{Head: head, LeftOut: w.leftOut}, err
}

func (w *cleaning) file(ctx context.Context, change Change) (_ string, _ Entry, err error) {
	if w.filters[change.Path] == "" || !change.New.isFile() || w.stored[change.New.SHA] {
		return change.Path, change.New, nil
	}
	entry, done := w.cleaned[change]
	if !done {
		entry, err = w.clean(ctx, change)
		w.cleaned[change] = entry
	}
	return change.Path, entry, err
}

func (w *cleaning) clean(ctx context.Context, change Change) (Entry, error) {
	config, err := w.repo.settings(ctx)
	if err != nil {
		return Entry{}, err
	}
	filter := config.filter(w.filters[change.Path])
	fallback := change.Old
	cannot := func(failure string) (Entry, error) {
		if !filter.Required {
			return change.New, ctx.Err() // Git too stores such a file as it is.
		}
		if left := (LeftOut{change.Path, filter.Name, failure}); !slices.Contains(w.leftOut, left) {
			w.leftOut = append(w.leftOut, left)
		}
		return fallback, ctx.Err()
	}
	switch {
	case !slices.Contains(w.known, filter):
		return cannot("the base does not use it yet, so commit a rule for it there")
	case !filter.Configured:
		return cannot("git's config has no command for it, so set it up in this clone, as by unlocking it")
	}
	content, err := w.repo.ReadBlob(ctx, change.New.SHA, maxWork)
	if err != nil {
		return Entry{}, err
	}
	key := "filter." + filter.Name + "."
	if filter.Required && config.get(key+"smudge")+config.get(key+"process") != "" {
		edited, err := w.editedVersion(ctx, change, content)
		if err != nil {
			return Entry{}, err
		}
		if hidden, err := w.isHidden(ctx, filter, change.Path, edited); err != nil {
			return cannot(err.Error())
		} else if hidden {
			fallback = edited
			return cannot("")
		}
	}
	sha, err := w.runFilter(ctx, filter.Name, change.Path, content, "hash-object", "-w", "--stdin", "--path="+change.Path)
	if err != nil {
		return cannot(err.Error())
	}
	return Entry{change.New.Mode, events.SHA(strings.TrimSpace(sha))}, nil
}

// editedVersion returns the stored version of a file that new content was made from, or replaces: the base's,
// or one from an earlier turn that the agent has added to. It may write a file of its own anew.
func (w *cleaning) editedVersion(ctx context.Context, change Change, content []byte) (Entry, error) {
	if change.Old.isFile() {
		if filters, err := w.repo.filtersAt(ctx, w.base, []string{change.Path}); err != nil || filters[change.Path] != "" {
			return change.Old, err
		}
	}
	earlier, err := w.repo.entryAt(ctx, w.start, change.Path)
	if err != nil || !earlier.isFile() || !w.stored[earlier.SHA] {
		return Entry{}, err
	}
	stored, err := w.repo.ReadBlob(ctx, earlier.SHA, maxWork)
	if err != nil || len(stored) == 0 || !bytes.Contains(content, stored) {
		return Entry{}, err
	}
	return earlier, nil
}

// isHidden reports whether the checkout shows a stored file otherwise than a copy does.
func (w *cleaning) isHidden(ctx context.Context, filter Filter, name string, entry Entry) (bool, error) {
	if !entry.isFile() {
		return false, nil
	}
	stored, err := w.repo.ReadBlob(ctx, entry.SHA, maxWork)
	if err != nil {
		return false, err
	}
	shown, err := w.runFilter(ctx, filter.Name, name, nil, "cat-file", "--filters", "--path="+name, string(entry.SHA))
	return withoutCR(shown) != withoutCR(string(stored)), err
}

func withoutCR(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

func (w *cleaning) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (out string, err error) {
	if !w.hung[filter] {
		limited, cancel := context.WithTimeout(ctx, filterTimeout)
		defer cancel()
		out, err = w.repo.runFilter(limited, filter, name, input, args...)
		w.hung[filter] = errors.Is(err, context.DeadlineExceeded)
	}
	if w.hung[filter] {
		return "", errors.Newf("it did not end within %s", filterTimeout)
	}
	return out, err
}

// runFilter runs a git command in the checkout, where a filter finds its keys and scripts, with that filter on one path.
// The checkout may be on a branch with other attributes, so the rule is added, and is then checked to be the one in force.
func (r *Repo) runFilter(ctx context.Context, filter, name string, input []byte, args ...string) (string, error) {
	dir, err := r.takeScratch()
	if err != nil {
		return "", err
	}
	defer r.putScratch(dir)
	if err := lay(dir, map[string]string{"attributes": attributeLine(name, "filter="+filter)}); err != nil {
		return "", err
	}
	where := r.own().with(fmt.Sprintf("GIT_CONFIG_PARAMETERS=%s %s",
		shellQuote("core.attributesFile="+dir+"/attributes"), shellQuote("filter."+filter+".required=true")))
	inForce, err := r.checkAttribute(ctx, where, "filter", []string{name})
	if err == nil && inForce[name] != filter {
		err = errors.Newf("the attributes in %s do not give the file that filter", r.Root)
	}
	if err != nil {
		return "", err
	}
	where.stdin = bytes.NewReader(input)
	return r.run(ctx, where, args...)
}
