package evidence

// An Attribution is either the next round of gate runs for a train, or the final result.
type Attribution struct {
	// Probe lists, by length, the prefixes of the train to gate next, in parallel. A prefix may be listed twice. The
	// other fields are meaningful only when Probe is empty.
	Probe []int
	// Green is how many stories, from the front of the train, may land. Blame is set if the next story is the one
	// that turns the gate red.
	Green int
	Blame bool
	// BaseFails is set if the tip of the base fails without any of the train's stories.
	BaseFails bool
	// Flaky is set if a prefix after Green both passed and failed, and never became reliably green.
	Flaky bool
}

// Attribute searches for the story that turns a train red. prefixes[i] is the tally of the tree with the first i
// stories merged, so prefixes[0] is that of the tip. parallel is how many runs a round may have. If baseRed is set,
// the train is meant to fix the base, so the tip is not run.
//
// A story is blamed only if its prefix fails reproducibly, and the prefix before it is green in a run of this job
// that came no later than the last failure. So an outage that ends partway through blames nobody.
func Attribute(prefixes []Tally, parallel int, baseRed bool) Attribution {
	whole := len(prefixes) - 1
	if prefixes[whole].Green() {
		return Attribution{Green: whole}
	}
	if tip := prefixes[0]; tip.Runs > 0 && !tip.Green() && tip.Settled() {
		return Attribution{BaseFails: true}
	}
	red := 1
	for red < whole && !prefixes[red].failing() {
		red++
	}
	green := red - 1
	for green > 0 && prefixes[green].Streak <= 0 {
		green--
	}
	switch {
	case !prefixes[red].failing() && !prefixes[red].Settled():
		return Attribution{Probe: []int{red}}
	case prefixes[red].failing() && red-green > 1:
		return Attribution{Probe: search(green, red, parallel, green > 0 || !baseRed)}
	default:
		return confirm(prefixes, red, baseRed)
	}
}

// search spreads probes evenly between a green prefix and a red one. If there is room to run every prefix between
// them, it also adds the runs that confirm would ask for, which saves a whole round.
func search(green, red, parallel int, askGreen bool) (probe []int) {
	between := red - green - 1
	n := min(between, parallel)
	for i := 1; i <= n; i++ {
		probe = append(probe, green+i*(red-green)/(n+1))
	}
	if parallel < between+2 {
		return probe
	}
	if parallel >= 2*between+2 {
		probe = append(probe, probe...)
	}
	if askGreen {
		probe = append(probe, green)
	}
	return append(probe, red)
}

// confirm decides whether the last story of the prefix red, the shortest one that is not green, is to blame. It asks
// for more runs of that prefix and the one before it until both are settled.
func confirm(prefixes []Tally, red int, baseRed bool) Attribution {
	before, suspect := prefixes[red-1], prefixes[red]
	excused := red == 1 && baseRed
	var probe []int
	if !excused && (before.Runs == 0 || !before.Settled()) {
		probe = append(probe, red-1)
	}
	if !suspect.Settled() || suspect.AlwaysRed() && !excused && (len(probe) > 0 || suspect.Round < before.Round) {
		probe = append(probe, red)
	}
	if len(probe) > 0 {
		return Attribution{Probe: probe}
	}
	if suspect.AlwaysRed() && (excused || before.Green()) {
		return Attribution{Green: red - 1, Blame: true}
	}
	green := red - 1
	for green > 0 && !prefixes[green].Green() {
		green--
	}
	return Attribution{Green: green, Flaky: true}
}
