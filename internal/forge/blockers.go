package forge

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-github/v93/github"

	"landfall/events"
)

// A blocker is an issue that another is linked to as "blocked by". Its repo is in lower case.
type blocker struct {
	repo   string
	number int
}

// blockerAt returns the issue at an address that ends in OWNER/NAME/issues/NUMBER.
func blockerAt(address string, number int) blocker {
	parts := strings.Split(strings.ToLower(address), "/")
	return blocker{strings.Join(parts[max(len(parts)-4, 0):max(len(parts)-2, 0)], "/"), number}
}

// blockers returns the issues that block one.
func (c *Client) blockers(ctx context.Context, i issue) (all []blocker, err error) {
	found, err := c.dialect.blockedBy(ctx, i)
	for _, other := range found {
		all = append(all, blockerAt(other.URL, other.Number))
	}
	if isGone(err) {
		return nil, nil // The repository has dependencies turned off.
	}
	return all, err
}

// wronglyUnlinked returns the blockers that someone with write access has linked, and that only others have unlinked
// since. Triage access is enough to change the links: it may hold a story back, but must not release one.
func wronglyUnlinked(history []issueEvent, trusted func(*github.User) bool) []blocker {
	unlinked := map[blocker]bool{}
	for _, e := range history {
		b := blocker{strings.ToLower(e.BlockedBy.Repository.Name), e.BlockedBy.Number}
		_, wanted := unlinked[b]
		switch {
		case e.Event == blockerAdded && trusted(e.Actor):
			unlinked[b] = false
		case e.Event != blockerRemoved || !wanted:
		case trusted(e.Actor):
			delete(unlinked, b)
		default:
			unlinked[b] = true
		}
	}
	maps.DeleteFunc(unlinked, func(_ blocker, gone bool) bool { return !gone })
	return slices.Collect(maps.Keys(unlinked))
}

// withBlockers adds an issue's blockers to its card's dependencies, in a fixed order.
func withBlockers(card events.Card, i issue) events.Card {
	here := blockerAt(i.URL, i.Number).repo
	for _, b := range slices.Compact(slices.SortedFunc(slices.Values(i.blockers), compareBlockers)) {
		if id := events.StoryID(strconv.Itoa(b.number)); b.repo != here {
			card.Defects = append(card.Defects,
				fmt.Sprintf("%s: it is blocked by %s#%d, which is not in this repository: remove the link when that is done", i.URL, b.repo, b.number))
		} else if !slices.Contains(card.DependsOn, id) {
			card.DependsOn = append(card.DependsOn, id)
		}
	}
	return card
}

func compareBlockers(a, b blocker) int {
	return cmp.Or(cmp.Compare(a.repo, b.repo), cmp.Compare(a.number, b.number))
}
