package bridge

import (
	"cmp"
	"slices"

	"landfall/events"
	"landfall/internal/truncate"
)

// A report of usage that exceeds these limits is treated as invalid.
const (
	maxTokens  = 100_000_000_000
	maxCostUSD = 1_000_000
	maxModels  = 64
)

// A usageSum adds up usage by model. One implausible report makes the whole sum unknown, because a sum without it would
// understate what was spent.
type usageSum struct {
	models  events.Usage
	invalid bool
}

func (m *usageSum) add(more events.ModelUsage) {
	more.Model = cmp.Or(cleanText(more.Model, maxName), events.UnnamedModel)
	i := slices.IndexFunc(m.models, func(u events.ModelUsage) bool { return u.Model == more.Model })
	if m.invalid || !plausible(more) || i < 0 && len(m.models) == maxModels {
		m.invalid = true
		return
	}
	if i < 0 {
		m.models = append(m.models, more)
		return
	}
	sum := &m.models[i]
	sum.InputTokens += more.InputTokens
	sum.OutputTokens += more.OutputTokens
	sum.CacheReadTokens += more.CacheReadTokens
	sum.CacheWriteTokens += more.CacheWriteTokens
	if more.CostUSD != nil {
		cost := *more.CostUSD
		if sum.CostUSD != nil {
			cost += *sum.CostUSD
		}
		sum.CostUSD = &cost
	}
	m.invalid = !plausible(*sum)
}

// usage returns a copy of the sum, in the order of the models' names.
func (m *usageSum) usage() events.Usage {
	if m.invalid {
		return nil
	}
	return slices.SortedFunc(slices.Values(m.models), func(a, b events.ModelUsage) int { return cmp.Compare(a.Model, b.Model) })
}

func plausible(u events.ModelUsage) bool {
	counts := []int64{u.InputTokens, u.OutputTokens, u.CacheReadTokens, u.CacheWriteTokens}
	return slices.Min(counts) >= 0 && slices.Max(counts) <= maxTokens &&
		(u.CostUSD == nil || *u.CostUSD >= 0 && *u.CostUSD <= maxCostUSD)
}

// maxReplies bounds the replies that are remembered. Only recent ones are reported again.
const maxReplies = 4096

// replies holds the usage already counted for each reply, because the programs report a reply several times as it grows.
type replies struct {
	byID map[string]events.ModelUsage
}

// growth returns what a report adds to the earlier ones of its reply. A reply's cost is counted once.
func (r *replies) growth(id string, report events.ModelUsage) (more events.ModelUsage, grew bool) {
	if !plausible(report) || len(id) > maxName {
		return report, true
	}
	if r.byID == nil || len(r.byID) > maxReplies {
		r.byID = map[string]events.ModelUsage{}
	}
	was, seen := r.byID[id]
	now := events.ModelUsage{
		Model: truncate.Bytes(report.Model, maxName), InputTokens: max(was.InputTokens, report.InputTokens), OutputTokens: max(was.OutputTokens, report.OutputTokens),
		CacheReadTokens: max(was.CacheReadTokens, report.CacheReadTokens), CacheWriteTokens: max(was.CacheWriteTokens, report.CacheWriteTokens),
	}
	r.byID[id] = now
	more = events.ModelUsage{
		Model: now.Model, InputTokens: now.InputTokens - was.InputTokens, OutputTokens: now.OutputTokens - was.OutputTokens,
		CacheReadTokens: now.CacheReadTokens - was.CacheReadTokens, CacheWriteTokens: now.CacheWriteTokens - was.CacheWriteTokens,
	}
	if !seen {
		more.CostUSD = report.CostUSD
	}
	return more, more.Tokens() > 0
}
