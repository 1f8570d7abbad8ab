package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"landfall/events"
	"landfall/internal/bridge"
)

// Missing returns the keys that the user must still fill in.
func (d Detected) Missing() []string {
	var keys []string
	if blank(d.Gate) {
		keys = append(keys, "gate.command")
	}
	switch chosen := d.bridge(); {
	case chosen == "":
		keys = append(keys, "worker.bridge")
	case chosen == events.BridgeCommand && blank(d.Command):
		keys = append(keys, "worker.command")
	}
	return keys
}

// bridge returns the bridge to write. A command that the user gave wins over a detected program.
func (d Detected) bridge() events.Bridge {
	if d.Command != "" {
		return events.BridgeCommand
	}
	return d.Bridge
}

// Render returns a short, commented landfall.toml. It loads unless something is Missing.
func (d Detected) Render() []byte {
	var out strings.Builder
	set := func(comment, key, value string) { fmt.Fprintf(&out, "# %s\n%s = %s\n", comment, key, value) }
	kind := cmp.Or(d.Board.Kind, events.BoardMarkdown)

	out.WriteString("# Landfall's settings. `landfall doctor` checks them.\n\n")
	set("Stories are read from this branch, and land on it.", "base", quote(cmp.Or(d.Base, defaultBase)))
	d.renderForge(&out)
	fmt.Fprintf(&out, "\n[board]\nkind = %s\npath = %s\n", quote(string(kind)), quote(cmp.Or(d.Board.Path, defaultBoardPath(kind))))

	out.WriteString("\n[gate]\n")
	set("Runs the tests, in a clean copy. Nothing lands unless it passes.", "command", quote(d.Gate))
	if d.Build != "" {
		set("Builds the tests without running them, to tell a broken build from a failing test.", "build", quote(d.Build))
	}
	if d.Setup != "" {
		set("Installs the dependencies in a clean copy.", "setup", quote(d.Setup))
	}
	if len(d.Keep) > 0 {
		set("Ignored folders that stay in a copy from one story to the next.", "keep", "["+quoted(d.Keep)+"]")
	}

	out.WriteString("\n[worker]\n")
	set("The agent that works, reviews and plans: "+quoted(bridge.Names())+".", "bridge", quote(string(d.bridge())))
	if d.bridge() == events.BridgeCommand {
		set("Runs in the working copy, with the prompt on stdin.", "command", quote(d.Command))
	}

	out.WriteString("\n[merge]\n")
	style := events.StyleSquash
	if d.Merges {
		style = events.StyleMerge
	}
	set(`A story lands as one commit with "squash", or as a merge of its worker's commits with "merge".`, "style", quote(string(style)))
	// The key is commented out, because an explicit false would contradict forge.pull_requests once that is turned on.
	out.WriteString("# Uncomment this to approve each story before it lands.\n# require_human_approval = true\n")
	return []byte(out.String())
}

// quote returns a TOML string. Every JSON escape is valid in TOML, and only DEL needs an additional one.
func quote(text string) string {
	return strings.ReplaceAll(oneLineJSON(text), "\x7f", `\u007f`)
}

func oneLineJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// Settings are only text, numbers and lists, which always encode.
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}
