package evidence

// An Attribution is the next step in gating a train, or its end.
type Attribution struct {
	// Probe lists the prefixes to gate next, side by side, by their length.
	// One may stand twice. The other fields count only when it is empty.
	Probe []int
	// Green is how many cars may land, and Blame says that the next one is at fault.
	Green int
	Blame bool
	// BaseFails says that the tip is not green by itself.
	BaseFails bool
	// Flaky says that the prefix after Green gave both answers and never settled on green.
	Flaky bool
}

// Attribute decides how to go on with a train. prefixes[i] is the tally of its
// first i cars, so prefixes[0] is the tip's. If the base is known to be red,
// the train is there to mend it, and the tip is not asked.
//
// A car is blamed only if its prefix's red reproduces, and the prefix before
// it was really run, no later than that red, and is green.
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

// search spreads probes between a green prefix and a red one. Where there is
// room to try them all, it also runs what would confirm the culprit, since that
// saves a whole round of the gate.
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

// confirm settles the prefix red, the shortest that is not green, against the one before it.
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
